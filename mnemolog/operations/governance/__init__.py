"""Grants, policy, holds and erasure. Each call is written once, and is a method of both `Store` and `Memory`."""
