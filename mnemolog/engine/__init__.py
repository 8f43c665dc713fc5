"""The table of operations, the one pipeline that runs them, and the wiring of a store's concrete parts."""
