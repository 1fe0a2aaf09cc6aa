"""The inequalities of Liu et al. 2021, corrected as docs/theory.md explains, and the iterates they concern."""
