"""Chooses what goes into a prompt. The server does that, unless the caller counts tokens with its own function."""

from contextlib import suppress

from mnemolog.client.connection import Connection
from mnemolog.client.requests import ask
from mnemolog.domain.errors import Conflict
from mnemolog.domain.prompts.budget import fit
from mnemolog.domain.prompts.layout import Layout
from mnemolog.domain.prompts.material import Given, Material, Request
from mnemolog.domain.prompts.tokens import Counter
from mnemolog.domain.values import check_json
from mnemolog.projections.search.passages import best_passage

_ATTEMPTS = 5


def choose(
    connection: Connection, /, request: Request, given: Given, counter: Counter
) -> tuple[Material, int, str | None]:
    check_json(request.where, "where")
    if counter.is_estimate:
        found = ask(connection, "client.choose", request=request, given=given)
        return found.material, found.tokens, found.receipt
    for _ in range(_ATTEMPTS - 1):
        with suppress(Conflict):
            return _counted_here(connection, request, given, counter)
    return _counted_here(connection, request, given, counter)


def _counted_here(
    connection: Connection, request: Request, given: Given, counter: Counter
) -> tuple[Material, int, str | None]:
    candidates = ask(connection, "client.candidates", request=request)
    material, tokens = fit(candidates, request, Layout(given, request.query, best_passage), counter)
    return material, tokens, ask(connection, "client.cite", request=request, items=material.references())
