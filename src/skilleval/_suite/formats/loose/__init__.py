"""Cases with no schema: what the readers of evals.json, trigger sets and tables share."""
