"""The `cli` runner of eval.yaml: a command line that is filled in from a template."""
