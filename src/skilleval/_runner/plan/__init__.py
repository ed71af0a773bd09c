"""The first stage: check a config and settle what will run. It blocks, and spends nothing."""
