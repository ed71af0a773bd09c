"""The third stage: run one job's agent, here or on a worker. It never sees a judge."""
