"""Checks of the theory. The names here are what a plugin's check or theorem needs; none of them imports torch."""

from .theorem import Conclusion, Premise, Theorem
from .verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness

__all__ = ["Check", "Conclusion", "Interval", "NotApplicable", "Outcome", "Premise", "Reading", "Theorem", "Witness"]
