"""pnpkit's checks, run over deepinv's catalogue."""
