"""Watching which action names a call records, and which rights it demands. It works in every release."""

from collections import defaultdict
from contextlib import contextmanager, suppress

import pytest

import mnemolog
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from tests.releases import tour

_RECEIPT, _REFUSAL = "items.read", "access.refused"
_ALL_RIGHTS = ["read", "write", "all_users", "promote", "approve", "erase", "audit", "grant"]


@contextmanager
def watching():
    """Gives a list of the facts that are added to the log, and a set of the rights that are demanded."""
    added, rights = [], set()

    def add(batch, origin, partition, stream, facts, *args, original=Batch.add, **kwargs):
        added.append(facts)
        return original(batch, origin, partition, stream, facts, *args, **kwargs)

    def demand(access, *needed, original=Access.demand):
        rights.update(needed)
        return original(access, *needed)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batch, "add", add)
        patch.setattr(Access, "demand", demand)
        yield added, rights


class Observer(tour.Caller):
    """Makes each call twice: with a revoked token, to see its refusal, and then as the owner."""

    def __init__(self, store, seen, **names):
        super().__init__(store.memory(**names))
        self._seen = seen
        token = store.grant(tenant=names["tenant"], rights=_ALL_RIGHTS)
        self._revoked = tour.Caller(store.authorize(token, project="depot", user="ada"))
        store.revoke(token, tenant=names["tenant"])

    def invoke(self, operation, args, kwargs):
        seen = self._seen[operation]
        with watching() as (added, _), suppress(mnemolog.Error):
            self._revoked.invoke(operation, args, kwargs)
        seen["refusal"] |= {facts.operation for facts in added if facts.TYPE == _REFUSAL}
        with watching() as (added, rights):
            try:
                return super().invoke(operation, args, kwargs)
            finally:
                seen["receipts"] |= {facts.operation for facts in added if facts.TYPE == _RECEIPT}
                seen["rights"] |= rights


def observed(store, folder, *, with_later_calls=True):
    """For each operation: the action named in its refusal, those named in its read receipts, and its rights."""
    seen = defaultdict(lambda: {"refusal": set(), "receipts": set(), "rights": set()})
    known = tour.prepare(store, "watched")
    ada = Observer(store, seen, tenant="watched", project="depot", user="ada", agent="helper")
    tour.recorded_calls(ada, known)
    ada.invoke("runs.dump", ["plan"], {})
    admin = Observer(store, seen, tenant="watched", actor="admin", all_users=True)
    tour.governing_calls(admin)
    tour.inspecting_calls(admin, known, folder)
    if with_later_calls:
        tour.later_calls(admin)
    return {name: {what: sorted(names) for what, names in one.items()} for name, one in sorted(seen.items())}
