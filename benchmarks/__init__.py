"""pnpkit against deepinv, side by side. docs/benchmarks.md gives the method."""
