"""Actions, the path that every call takes, and the run that it belongs to."""
