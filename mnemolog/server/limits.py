"""What one request, and one grant, may ask of the server."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, fields

from cachetools import FIFOCache

from mnemolog.domain.errors import Invalid

_MOST_BUCKETS = 100_000


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_body_bytes: int = 96 * 2**20  # the library's largest step or batch, once it is escaped as JSON
    rate_limit: int = 1000  # requests a second for each grant; 0 for no limit
    burst: int = 2000
    page_size: int = 100
    max_page_size: int = 1000
    refusals_per_hour: int = 60  # how many uses of dead tokens are written to the log

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), int(field.name != "rate_limit")
            if type(value) is not int or value < least:
                raise Invalid(f"{field.name} must be a whole number, {least} or more, not {value!r}.")

    def page(self, asked: int | None) -> int:
        return min(self.page_size if asked is None else asked, self.max_page_size)


class Buckets:
    """A token bucket for each key. It goes by elapsed time, since the store's clock may be stopped or set back."""

    def __init__(self, per_second: float, burst: int, seconds: Callable[[], float] = time.monotonic) -> None:
        self._per_second, self._burst, self._seconds = per_second, burst, seconds
        # Setting a key moves it to the end, so the bucket that is dropped is the one that was used longest ago.
        self._levels: FIFOCache[str, tuple[float, float]] = FIFOCache(_MOST_BUCKETS)
        self._lock = threading.Lock()

    def take(self, key: str) -> float:
        """Take a token from the key's bucket and return 0 or, if it is empty, return the seconds until it has one."""
        if not self._per_second:
            return 0
        with self._lock:
            now = self._seconds()
            level, then = self._levels.get(key, (self._burst, now))
            level = min(self._burst, level + (now - then) * self._per_second)
            self._levels[key] = (level - 1 if level >= 1 else level, now)
        return max(0, (1 - level) / self._per_second)
