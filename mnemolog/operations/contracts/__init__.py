"""Persistence contracts: how long what an agent writes is kept."""
