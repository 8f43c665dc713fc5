"""One conversation."""

from mnemolog.api.facade import Facade
from mnemolog.engine.transport import Transport


class SessionBase(Facade):
    """One conversation. It comes to exist with its first write. Get one from `Memory.session`."""

    GROUP = "session"

    def __init__(self, transport: Transport, name: str) -> None:
        super().__init__(transport, name)
        self.name = name

    def __repr__(self) -> str:
        return f"<Session {self.name!r} of {self.transport.address.describe()}>"
