"""Recording, replaying, resuming and forking runs."""
