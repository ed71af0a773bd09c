"""Tools that a config gives to the agent, such as mocks of real ones."""
