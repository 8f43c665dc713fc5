"""The run engine: it records the steps that an agent takes, and answers them again from a recording."""
