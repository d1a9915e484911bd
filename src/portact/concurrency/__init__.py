"""Running work in threads and tasks, waiting for it, and cancelling it."""
