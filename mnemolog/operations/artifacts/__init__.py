"""Files that are stored by name and version."""
