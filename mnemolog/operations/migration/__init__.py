"""Moving a store between a folder and PostgreSQL."""
