"""The checks that every command's events pass, whatever the command, before they are sealed."""

from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.domain import sessions, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch, Draft
from mnemolog.domain.errors import Erased, Invalid, NotFound
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance import authors
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.ids import split_reference
from mnemolog.domain.secrets import Screen, lenient
from mnemolog.domain.values import encode

# These events hold nobody's memory, so neither a fence nor a grant's scope applies to them.
_GOVERNANCE = ("name.", "key.", "items.", "control.", "policy.", "grant.", "hold.", "erasure.", "log.")
# These bodies are identifiers, by which things are found again. Steps are screened earlier, before they are split.
_UNSCREENED = ("name.", "key.", "session.", "erasure.", "log.", "step.")
_NEVER_REFUSED = (*_GOVERNANCE, "run.ended")


def check(batch: Batch, access: Access) -> None:
    authors.note_users(batch, access)
    sessions.classify_names(batch)
    if access.rules.secrets != "allow":
        batch.drafts[:] = [_screened(draft, access.rules.secrets) for draft in batch.drafts]
    for draft in batch.drafts:
        if not (draft.sources or access.fenced or access.origin.grant) or draft.facts.TYPE.startswith(_GOVERNANCE):
            continue
        if access.is_above_its_grant(draft.partition, getattr(draft.facts, "scope", None)):
            access.demand("promote")
        if access.fenced and not access.fenced.isdisjoint(_touched(draft)):
            raise Erased("This writes into, or cites, something that is being erased. Nothing was written.")
        for source in draft.sources:
            stream, version = split_reference(source)
            # A journal's own earlier values are covered by its worker's check of the control stream.
            cited = None if stream == draft.stream else batch.streams.event(stream, version)
            if cited and _has_expired(cited.envelope, batch.clock):
                raise NotFound(f"The source {source} has expired, and nothing can be derived from it.")
            if cited and cited.envelope.body_hash and cited.payload is None:
                raise Erased(f"The source {source} has been erased, and nothing can be derived from it.")


def screened_body(payload: bytes, policy: Secrets, what: str) -> bytes:
    if policy == "allow":
        return payload
    body, screen = msgspec.json.decode(payload), Screen(policy, what)
    clean = screen.value(body)
    if any(clean.get(name) != body.get(name) for name in ("key", "name")):
        raise Invalid(f"{what} has what looks like a secret in its name or key, which can't be redacted. Rename it.")
    return encode(clean, what, 2 * len(payload) + 2**10) if screen.changed else payload


def _has_expired(cited: Envelope[Any], now: int) -> bool:
    """Only records and proposals expire. A task's expiry is that of a claim on it."""
    return cited.facts.TYPE.startswith(("record.", "proposal.")) and timeline.has_expired(cited, now)


def _screened(draft: Draft, policy: Secrets) -> Draft:
    kind = draft.facts.TYPE
    if draft.payload is None or kind.startswith(_UNSCREENED):
        return draft
    policy = lenient(policy) if kind.startswith(_NEVER_REFUSED) else policy
    return replace(draft, payload=screened_body(draft.payload, policy, f"The {kind.partition('.')[0]}"))


def _touched(draft: Draft) -> set[str]:
    origin, facts = draft.origin, draft.facts
    within = (getattr(facts, "session", ""), getattr(facts, "run", ""), origin.tenant, origin.cause)
    cited = (split_reference(source)[0] for source in draft.sources)
    return {draft.partition, draft.stream, *within, *draft.subjects, *draft.sources, *cited}
