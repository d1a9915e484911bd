"""Turning values into text, and making text safe to show or keep."""
