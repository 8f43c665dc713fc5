"""The events and rules of grants, policy, legal holds, erasure, retention and seals."""
