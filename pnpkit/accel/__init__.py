"""Making torch fast, and following what a module computes. Nothing here knows the rest of pnpkit."""
