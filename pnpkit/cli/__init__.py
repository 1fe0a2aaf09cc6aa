"""The command line. Each command imports torch only once it needs it."""
