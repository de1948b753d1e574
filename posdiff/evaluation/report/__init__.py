"""One HTML page on one or more runs."""
