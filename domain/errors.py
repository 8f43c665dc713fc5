"""Every error that Mnemolog raises on purpose. Each message says what was wrong, where, and what to do."""


class Error(Exception):
    """The root of Mnemolog's errors."""


class Invalid(Error):
    """The input can't be accepted. Nothing was written."""


class NotFound(Error):
    """There is no such thing, or the caller may not know that there is."""


class Conflict(Error):
    """The call contradicts what has been written since, or before."""


class Denied(Error):
    """The caller lacks the right to do this."""


class LimitExceeded(Error):
    """The input is past a stated limit. Nothing was written."""


class Diverged(Error):
    """Replayed code did something other than what was recorded."""


class Erased(Error):
    """The content existed, and has been destroyed."""


class Corrupt(Error):
    """The log is damaged, or holds something that this release can't read."""


class Unavailable(Error):
    """Storage or a model failed, or stayed busy. The call may succeed later."""


class Paused(Error):
    """The run has stopped for someone's decision. Run it again once that has been made."""


class StartAgain(Exception):
    """What some work had read has changed under it, such as the tenant's grants or a view, so it must be done afresh.

    It is no `Error`: the loop that began the work catches it, and a caller never sees it.
    """
