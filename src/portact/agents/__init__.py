"""portact's own agents, and what it takes to run any agent under limits."""
