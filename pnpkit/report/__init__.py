"""Results as files: figures, JSON, HTML, JUnit XML and Markdown."""

FIGURES = 16
"""How many inputs get a figure by default. One takes longer than a small reconstruction."""
