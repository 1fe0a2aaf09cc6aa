"""What the measurements alone say about how a run should go."""
