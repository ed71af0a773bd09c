"""Telling versions apart: comparisons and their history."""
