"""The agents that need no framework: the router, the ReAct agent and the planner."""
