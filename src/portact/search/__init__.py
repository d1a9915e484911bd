"""Ranking texts by how well they fit a query, in any script. It knows nothing of actions."""
