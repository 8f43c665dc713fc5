"""The code that touches the outside world: the log, database files, blobs, models and logging."""
