"""Serving a config's tools to an agent program over MCP."""
