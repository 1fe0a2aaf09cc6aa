"""Checks of the theory. The names here are what a plugin's check needs; none of them imports torch."""

from .verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness

__all__ = ["Check", "Interval", "NotApplicable", "Outcome", "Reading", "Witness"]
