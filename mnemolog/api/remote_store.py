"""Connects to a store behind a server. The client is loaded only when it is used."""

from datetime import timedelta

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.times import duration_micros
from mnemolog.engine.arguments import OMITTED, Omitted, optional_name
from mnemolog.engine.twins import twin
from mnemolog.operations.runs import worker  # noqa: F401
from mnemolog.operations.sessions import message_retention  # noqa: F401


def connect(
    url: str,
    token: str,
    *,
    project: str | Omitted = OMITTED,
    user: str | Omitted = OMITTED,
    agent: str | Omitted = OMITTED,
    purpose: str | Omitted = OMITTED,
    all_users: bool = False,
    timeout: timedelta = timedelta(minutes=2),
) -> Memory:
    """Return a handle on a store behind `mnemolog serve`. It works like the one that `Store.authorize` returns.

    Args:
        url: The server's address, such as "http://127.0.0.1:8765", with the path if a host mounts it under one.
            Redirects are never followed.
        token: A token from `grant`. It decides the tenant and the rights.
        project: Narrows the handle to one project, which the grant must allow.
        user: Narrows the handle to one user, whom the grant must allow.
        agent: Narrows the handle to one agent, which the grant must allow.
        purpose: Which of the grant's purposes the handle reads for. If the grant has just one, that is the default.
        all_users: Whether the handle reads across users, which the grant must allow.
        timeout: The longest time for which the server may stay silent during a request.

    Raises:
        Denied: The token is unknown, expired or revoked, or its grant doesn't allow the names given.
        Unavailable: The server can't be reached, or the `http` extra is not installed.
    """
    try:
        from mnemolog.client.transport import HttpTransport
    except ImportError as error:
        raise Unavailable(
            f"connect() needs the `http` extra ({error}). In a clone of Mnemolog, run: pip install '.[http]'"
        ) from None
    if not isinstance(all_users, bool):
        raise Invalid("all_users must be True or False.")
    given = {"project": project, "user": user, "agent": agent, "purpose": purpose}
    names = {key: name for key, value in given.items() if (name := optional_name(value, key))}
    seconds = duration_micros(timeout, "timeout") / 1e6
    return Memory(HttpTransport(url, token, names | ({"all_users": "true"} if all_users else {}), seconds))


aconnect = twin(connect)
