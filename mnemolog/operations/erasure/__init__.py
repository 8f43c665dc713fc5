"""Working out what an erasure must take."""
