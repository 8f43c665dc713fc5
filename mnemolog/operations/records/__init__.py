"""Records, with their versions, links and proposals."""
