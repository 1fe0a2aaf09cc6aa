"""Protocols, the problem, declared bounds and numerical tools. Imports nothing else of pnpkit."""
