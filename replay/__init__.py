"""The loop that feeds the log to projectors, to catch views up, rebuild them and verify them."""
