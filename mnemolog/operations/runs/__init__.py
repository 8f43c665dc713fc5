"""The operations on runs. Recording and replaying them is the engine's work, in `mnemolog.engine.runs`."""
