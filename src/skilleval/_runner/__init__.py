"""Running a config, in three stages: plan, schedule and execute."""
