"""Suites and cases that are given as Python data, and not in a file."""
