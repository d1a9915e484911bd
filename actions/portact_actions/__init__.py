"""Ready-made actions, from a question to SQL to a chart."""
