"""The methods of `Memory` that look at the log as a whole."""

from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.feed.activity import ActivityDay, activity_of
from mnemolog.operations.feed.directory import Directory, directory_of
from mnemolog.operations.feed.events import FeedPage
from mnemolog.operations.feed.pages import page_of


@operation("memory.feed", "read")
def feed(handle: Handle, /, *, after: int = 0, limit: int = 100) -> FeedPage:
    """The events after a position that this handle may see, oldest first. Go on from the page's `cursor`."""
    return page_of(handle, after, limit)


@operation("memory.activity", "read")
def activity(handle: Handle, /, days: int = 30) -> list[ActivityDay]:
    """Counts for each of the last UTC days, oldest first and ending with today. Needs the audit right."""
    return activity_of(handle, days)


@operation("memory.directory", "read")
def directory(handle: Handle, /) -> Directory:
    """Who this handle is, and the projects, users and agents that it may look at."""
    return directory_of(handle)
