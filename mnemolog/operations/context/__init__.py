"""Working memory: the messages of one turn."""
