"""The agent that thinks, acts and looks again, one model request at a time."""
