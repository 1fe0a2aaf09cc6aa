"""Specs: reading and validating one without torch, and building the experiment that it describes."""
