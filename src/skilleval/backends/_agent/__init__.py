"""The built-in agent: a tool loop over a chat model."""
