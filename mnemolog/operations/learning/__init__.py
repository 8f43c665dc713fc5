"""Episodes, the patterns in them, and the instructions that are tried because of those."""
