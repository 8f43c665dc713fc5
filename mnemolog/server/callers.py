"""Who is calling: tokens, their rate limits, and the handles that they have opened."""

import math
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import Any, NamedTuple

from mnemolog.api.generated.memory import Memory
from mnemolog.api.generated.store import Store
from mnemolog.client.problems import RateLimited, Unauthorized
from mnemolog.domain.access import Access, dead_token
from mnemolog.domain.errors import Denied
from mnemolog.engine.local_transport import local_handle
from mnemolog.operations.governance.grants import grant_behind
from mnemolog.server.limits import Buckets, Limits

_MOST_HANDLES = 1024


class Credentials(NamedTuple):
    token: str
    narrowing: tuple[tuple[str, Any], ...]  # keywords of `Store.authorize`


class _Opened(NamedTuple):
    memory: Memory
    access: Access  # as it stood before the last check of the token


class Callers:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits, self._log = store, limits, store.engine.log
        self._requests = Buckets(limits.rate_limit, limits.burst)
        self._refusals = Buckets(limits.refusals_per_hour / 3600, limits.refusals_per_hour)
        self._opened: OrderedDict[Credentials, _Opened] = OrderedDict()
        self._lock = threading.Lock()

    def known_grant(self, credentials: Credentials) -> str | None:
        """The grant that these credentials had when last used. It reads nothing, so the grant may have ended."""
        opened = self._opened.get(credentials)
        return opened.access.address.grant if opened else None

    def last_memory(self, credentials: Credentials) -> Memory | None:
        opened = self._opened.get(credentials)
        return opened.memory if opened else None

    def charge(self, grant: str) -> None:
        if wait := self._requests.take(grant):
            seconds, limit = math.ceil(wait), self._limits.rate_limit
            raise RateLimited(f"This token may make {limit:,} requests a second. Try again in {seconds} s.", seconds)

    def live_grant(self, token: str) -> str:
        """Anyone can send a dead token, so only some are recorded. Unknown ones share one allowance."""
        grant, is_live = grant_behind(self._store.engine, token)
        if is_live:
            return grant
        if not self._refusals.take(grant):
            with suppress(Denied):
                self._store.authorize(token)
        raise Unauthorized(str(dead_token()))

    def memory(self, credentials: Credentials) -> Memory:
        """The handle of credentials that are good at this moment."""
        if (opened := self._opened.get(credentials)) and self._still_holds(opened.access):
            return opened.memory
        with self._lock:
            self._opened.pop(credentials, None)
        self.live_grant(credentials.token)
        memory = self._store.authorize(credentials.token, **dict(credentials.narrowing))
        opened = _Opened(memory, local_handle(memory.transport).under("authorize").admitted())
        with self._lock:
            self._opened[credentials] = opened
            if len(self._opened) > _MOST_HANDLES:
                self._opened.popitem(last=False)
        return memory

    def _still_holds(self, access: Access) -> bool:
        """Revocations and erasures move the tenant's control stream, whichever process makes them."""
        expires_at = access.terms.expires_at
        unmoved = self._log.version(access.place.tenant) == access.control_version
        return unmoved and (expires_at is None or expires_at > self._log.now())
