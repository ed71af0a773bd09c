"""A suite as Harbor tasks, and the verifier that those tasks run."""
