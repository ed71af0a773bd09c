"""A provider for EvalHub."""
