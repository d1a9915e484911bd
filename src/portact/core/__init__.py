"""An import path that is kept for programs written against it. New code belongs elsewhere."""
