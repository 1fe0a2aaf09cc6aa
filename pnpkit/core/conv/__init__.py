"""Chains of convolutions: their description, their fast evaluation, and their recognition in modules."""
