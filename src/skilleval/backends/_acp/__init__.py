"""Agents that speak the Agent Client Protocol. Only `backend`, `home` and `known` work without the `acp` extra."""
