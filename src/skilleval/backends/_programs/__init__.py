"""The agent programs. Each has a backend that starts it and a parser from its output to events."""
