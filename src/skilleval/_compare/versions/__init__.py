"""What is behind a History: its files, its rule for promotion, and its copies of the skill."""
