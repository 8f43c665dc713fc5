"""SQL over the envelopes of the log."""
