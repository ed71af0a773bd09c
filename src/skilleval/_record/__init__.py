"""The durable record of a run: writing it, reading it back, and what it adds up to."""
