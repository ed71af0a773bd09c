"""Suites on other platforms. These need the runner, so they sit above it. Their public names are in `export`."""
