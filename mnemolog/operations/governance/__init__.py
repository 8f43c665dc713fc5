"""Grants, legal holds and policy. Each operation is a method of both `Store` and `Memory`."""
