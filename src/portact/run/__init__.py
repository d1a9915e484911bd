"""The run: what an agent has done and spent so far, and the limits that stop it."""
