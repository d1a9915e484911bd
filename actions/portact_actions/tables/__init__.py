"""From a file or a frame to a typed table, with a report of every guess."""
