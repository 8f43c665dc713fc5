"""Looking after a whole store: its health, backups, copies and nodes."""
