"""Plans as plain data, and the agent that writes and runs them."""
