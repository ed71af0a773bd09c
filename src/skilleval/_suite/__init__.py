"""What to evaluate: skills, datasets and configs, and the readers of their files."""
