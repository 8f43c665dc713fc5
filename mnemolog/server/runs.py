"""The header by which any request becomes part of its caller's run."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.runs.actions import RUN
from mnemolog.domain.runs.worker_protocol import NO_RUN, NO_STEP, RUN_HEADER, SEEN_HEADER
from mnemolog.domain.runs.worker_reach import is_run_of
from mnemolog.domain.values import check_choice
from mnemolog.engine.handle import Handle
from mnemolog.engine.runs import call_context
from mnemolog.engine.runs.call_context import CallContext, Seen
from mnemolog.operations.runs.worker import admit
from mnemolog.server.requests import AnyRequest, header

_RUN_HEADER = RUN_HEADER.lower().encode()


@contextmanager
def inside(request: AnyRequest, handle: Handle) -> Iterator[dict[str, str]]:
    """Make a call part of the run that its request names, if any. It yields the headers to answer with."""
    headers: dict[str, str] = {}
    if (named := header(request, _RUN_HEADER)) is None:
        yield headers
        return
    seen: dict[Seen, None] = {}

    def saw(one: Seen) -> None:
        seen[one] = None
        headers[SEEN_HEADER] = msgspec.json.encode(list(seen)).decode()

    run, _, rest = named.decode("latin-1").partition(":")
    if run == NO_STEP:
        watching = rest if is_run_of(handle.log, handle.address.tenant, rest) else ""
        context = CallContext(None, watch=saw, watching=watching)
    elif run == NO_RUN:
        context = CallContext(None, saw, check_choice(rest or "public", "The run's classification", CLASSIFICATIONS))
    else:
        context = CallContext(admit(handle.under(RUN), run, rest), saw)
    with call_context.inside(context):
        yield headers
