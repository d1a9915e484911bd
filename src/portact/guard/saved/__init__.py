"""Saved requests: pauses that outlive their process, and requests that can safely be sent again."""
