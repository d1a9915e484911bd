"""The plain data that a run is made of: messages, replies, steps, tool calls and results."""
