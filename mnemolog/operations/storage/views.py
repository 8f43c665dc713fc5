"""The operations that bring a store's views up to date, make them again, and compare them."""

from mnemolog.domain.values import check_choice
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.replay.loop import Progress, quiet


@operation("store.sync", "inspect")
def sync(handle: Handle, /, *, progress: Progress = quiet) -> None:
    """Wait until everything that has been written is indexed and embedded.

    Args:
        progress: A function that is called with the task, how much of it is done, and how much there is.

    Raises:
        Unavailable: The embedder failed.
    """
    derived = handle.derived
    derived.catch_up(progress)
    if derived.embedding:
        derived.embedding.catch_up(None, progress)
    derived.catch_up_hosted(progress)


@operation("store.rebuild", "inspect")
def rebuild(handle: Handle, /, view: str | None = None, *, progress: Progress = quiet) -> None:
    """Make the views again from the log.

    Args:
        view: The one view to rebuild. By default that is all except "vectors", which embeds everything again.
        progress: A function that is called with the task, how much of it is done, and how much there is.
    """
    derived = handle.derived
    vectors = derived.vectors.name
    names = [name for name in derived.names if name != vectors]
    derived.rebuild(names if view is None else [check_choice(view, "view", derived.names)], progress)
    if view == vectors:
        sync(handle, progress=progress)


@operation("store.digest", "inspect")
def digest(handle: Handle, /) -> str:
    """Return one hash of the content of the views. The same log always gives the same hash.

    Read receipts and vectors are left out, so reading from a store doesn't change its digest.
    """
    return handle.derived.digest()
