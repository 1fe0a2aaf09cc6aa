"""What a spec can say about each built-in prior. Nothing here imports torch."""
