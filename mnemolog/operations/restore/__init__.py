"""Making a store from a backup, without bringing back what has been erased since."""
