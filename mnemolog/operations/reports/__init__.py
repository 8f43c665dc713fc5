"""An answer to each question that an auditor asks."""
