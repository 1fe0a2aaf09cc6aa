"""Denoisers that others wrote: how each must be called, and what it can be trusted with."""
