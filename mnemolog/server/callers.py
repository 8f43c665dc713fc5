"""Who is calling: tokens, their rate limits, and the transports that they have opened."""

import math
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from cachetools import FIFOCache

from mnemolog.api.generated.store import Store
from mnemolog.client.problems import RateLimited, Unauthorized
from mnemolog.domain.access import Access, dead_token
from mnemolog.domain.actions import AUTHORIZE
from mnemolog.domain.errors import Denied
from mnemolog.engine.local_transport import LocalTransport, local_handle
from mnemolog.operations.governance.grants import grant_behind
from mnemolog.server.limits import Buckets, Limits

_MOST_TRANSPORTS = 1024


class Credentials(NamedTuple):
    token: str
    narrowing: tuple[tuple[str, Any], ...]  # keywords of `Store.authorize`


class _Opened(NamedTuple):
    transport: LocalTransport
    access: Access
    """What the token allowed when it was last checked in full."""

    def is_current(self) -> bool:
        """Whether `access` still holds. Any process's revocation or erasure moves the tenant's control stream."""
        log, expires_at = self.transport.handle.log, self.access.terms.expires_at
        is_unmoved = log.version(self.access.place.tenant) == self.access.control_version
        return is_unmoved and (expires_at is None or expires_at > log.now())


class Callers:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._requests = Buckets(limits.rate_limit, limits.burst)
        self._refusals = Buckets(limits.refusals_per_hour / 3600, limits.refusals_per_hour)
        self._opened: FIFOCache[Credentials, _Opened] = FIFOCache(_MOST_TRANSPORTS)
        self._lock = threading.Lock()

    def last_transport(self, credentials: Credentials) -> LocalTransport | None:
        """The transport that these credentials last had. It reads nothing, so their grant may have ended since."""
        opened = self._last_opened(credentials)
        return opened.transport if opened else None

    def charge(self, grant: str) -> None:
        if wait := self._requests.take(grant):
            seconds, limit = math.ceil(wait), self._limits.rate_limit
            raise RateLimited(f"This token may make {limit:,} requests a second. Try again in {seconds} s.", seconds)

    def live_grant(self, token: str) -> str:
        """Return the id of a token's grant, or raise `Unauthorized`.

        Anyone can send a dead token, so only so many refusals an hour go in the log. Unknown tokens share that number.
        """
        grant, is_live = grant_behind(self._store.engine, token)
        if is_live:
            return grant
        if not self._refusals.take(grant):
            with suppress(Denied):
                self._store.authorize(token)
        raise Unauthorized(str(dead_token()))

    def transport(self, credentials: Credentials) -> LocalTransport:
        """Return the transport of credentials that are valid at this moment."""
        if (opened := self._last_opened(credentials)) and opened.is_current():
            return opened.transport
        with self._lock:
            self._opened.pop(credentials, None)
        self.live_grant(credentials.token)
        handle = local_handle(self._store.authorize(credentials.token, **dict(credentials.narrowing)).transport)
        opened = _Opened(LocalTransport(handle), handle.under(AUTHORIZE).admitted())
        with self._lock:
            self._opened[credentials] = opened
        return opened.transport

    def _last_opened(self, credentials: Credentials) -> _Opened | None:
        """Each request comes here twice. A read changes nothing in a first-in, first-out cache, so it takes no lock."""
        try:
            return self._opened[credentials]
        except KeyError:
            return None
