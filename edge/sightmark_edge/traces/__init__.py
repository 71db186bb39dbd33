"""Recording runs, replaying them, and reading what other programs recorded."""
