"""Files, text, processes and threads: the plumbing that every layer above shares."""
