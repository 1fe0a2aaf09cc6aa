"""Proofs. Each bounds a constant from the safe side, for the map in exact arithmetic."""
