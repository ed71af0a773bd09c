"""Reading the user's files: text, YAML, JSON, front matter and SKILL.md."""
