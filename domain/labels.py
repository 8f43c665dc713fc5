"""The labels by which the gate decides who sees an item, and by which a reader decides what to believe."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Facts

Classification = Literal["public", "internal", "personal", "restricted"]
Scope = Literal["session", "user", "agent", "project", "global"]
Trust = Literal["untrusted", "inferred", "stated", "verified"]
Purposes = tuple[str, ...]  # ids, sorted. Empty means no label, so any purpose.

CLASSIFICATIONS: tuple[Classification, ...] = get_args(Classification)
SCOPES: tuple[Scope, ...] = get_args(Scope)
TRUSTS: tuple[Trust, ...] = get_args(Trust)
LEVEL = {name: level for level, name in enumerate(CLASSIFICATIONS)}
TRUST_LEVEL = {name: level for level, name in enumerate(TRUSTS)}


class Protection(Struct, frozen=True, omit_defaults=True, gc=False):
    """Labels that a write inherits. Each default restricts nothing."""

    classification: Classification = "public"
    purposes: Purposes = ()
    subjects: tuple[str, ...] = ()
    expires_at: int | None = None


UNPROTECTED = Protection()


class _Purposed(Facts, frozen=True, kw_only=True):
    purposes: Purposes = ()
    written_for: str | None = None  # of a shared item: the user whose handle wrote it, or "". Format 1 doesn't say.


class Labelled(_Purposed, frozen=True):
    """The facts of any event whose body is an item's content."""

    classification: Classification = "internal"


class Trusted(Labelled, frozen=True, kw_only=True):
    trust: Trust = "stated"
    loosened: Protection | None = None  # the inherited labels that the writer's explicit arguments set aside


def strictest(*classifications: Classification) -> Classification:
    return max(classifications, key=LEVEL.__getitem__)


def narrowest(*labels: Purposes) -> Purposes:
    """The purposes that all of these allow."""
    if not any(labels):
        return ()
    if shared := set.intersection(*(set(label) for label in labels if label)):
        return tuple(sorted(shared))
    raise Invalid(
        "This would combine items whose purpose labels have nothing in common, so the result could serve no purpose. "
        "Keep them apart, for example by reading with a handle that names one: store.memory(purpose=...)."
    )


def weakest(trust: Trust, sources: Iterable[Facts]) -> Trust:
    """The lowest of these trusts. A source that has none, such as a step, may hold anything, so it is untrusted."""
    levels: list[Trust] = [source.trust if isinstance(source, Trusted) else "untrusted" for source in sources]
    return min([trust, *levels], key=TRUST_LEVEL.__getitem__)
