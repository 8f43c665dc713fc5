"""The way in to a store behind a server. The client is loaded only when it is used."""

from datetime import timedelta
from typing import TYPE_CHECKING

from mnemolog.api.arguments import OMITTED, Omitted, optional_name
from mnemolog.api.twins import twin
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.times import duration_micros

if TYPE_CHECKING:
    from mnemolog.api.remote.client import RemoteMemory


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
) -> "RemoteMemory":
    """As `Store.authorize`, for a store behind `mnemolog serve`. `timeout` is the longest silence to wait through."""
    try:
        from mnemolog.api.remote.client import connected
    except ImportError as error:
        raise Unavailable(
            f"connect() needs the `http` extra ({error}). In a clone of Mnemolog, run: pip install '.[http]'"
        ) from None
    if not isinstance(all_users, bool):
        raise Invalid("all_users must be True or False.")
    given = {"project": project, "user": user, "agent": agent, "purpose": purpose}
    names = {key: name for key, value in given.items() if (name := optional_name(value, key))}
    seconds = duration_micros(timeout, "timeout") / 1e6
    return connected(url, token, names | ({"all_users": "true"} if all_users else {}), seconds)


aconnect = twin(connect)
