"""Starting programs, and making sure that none outlives its owner."""
