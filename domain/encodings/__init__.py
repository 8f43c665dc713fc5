"""Text that is stored in an encoded form, and how searches, erasure, screening and exports read through it."""
