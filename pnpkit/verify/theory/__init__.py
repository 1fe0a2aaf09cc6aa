"""The inequalities and rates of docs/theory.md, and the iterates that they concern."""
