"""Running a config: planning, workspaces, executors, judging and progress."""
