"""The public form of events, and which of them a reader of the feed is shown."""
