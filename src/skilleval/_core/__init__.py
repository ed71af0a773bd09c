"""Frozen values, protocols, errors and events. Nothing here does I/O."""
