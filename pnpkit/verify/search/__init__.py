"""Searches. Each result is an actual example, so it bounds a constant from the optimistic side."""
