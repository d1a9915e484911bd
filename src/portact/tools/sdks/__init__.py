"""Loops on the providers' own SDKs: reading each protocol's reply, and writing its tool results."""
