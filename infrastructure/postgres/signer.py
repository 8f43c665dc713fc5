"""One signing key for all nodes. Only its public half is ever in the database."""

from pathlib import Path

from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Conflict
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.erasures import ErasureFinished
from mnemolog.domain.ports import Log
from mnemolog.infrastructure.keys import Keys, Signature
from mnemolog.infrastructure.postgres.server import Server

_TABLE = "CREATE TABLE signer (sole boolean PRIMARY KEY DEFAULT true CHECK (sole), public_key text NOT NULL)"


class NodeKeys(Keys):
    """Signs with the log's key or not at all. Until a seal names that key, it is the first that a node claimed."""

    def __init__(self, folder: Path, pem: bytes | str | None, log: Log, server: Server) -> None:
        super().__init__(folder, pem)
        server.ensure_table("signer", _TABLE)
        self._log, self._server = log, server

    def agreed(self) -> str:
        """Return the log's public key, or the empty string if it has none yet."""
        return seals.current_key(self._log) or self._claimed() or self._of_earlier_receipts()

    def offer(self) -> None:
        """Claim a supplied key early, so that a node that was given none can't make its own the log's."""
        if self.is_supplied and not self.agreed():
            self._claim(super().public())

    def require(self) -> None:
        self.public()

    def public(self) -> str:
        key = self.agreed() or self._claim(super().public())
        if not self.holds(key):
            raise Conflict(
                f"This log is signed with the key {key}, which this node doesn't have. Give every node that key, as "
                "signing_key= or in the file that MNEMOLOG_SIGNING_KEY names. If none was ever supplied, it is "
                "keys/signing.pem in the folder of the node that signed first. If it is lost, call rotate_key()."
            )
        return key

    def existing(self) -> str | None:
        return super().existing() or self.agreed() or None

    def sign(self, data: bytes, public: str | None = None) -> Signature:
        return super().sign(data, public or self.public())

    def _claimed(self) -> str:
        rows = self._server.rows("SELECT public_key FROM signer")
        return str(rows[0][0]) if rows else ""

    def _claim(self, key: str) -> str:
        """Make this the log's key, unless another node was first. Return the key that won."""
        self._server.rows("INSERT INTO signer (public_key) VALUES (%s) ON CONFLICT DO NOTHING", (key,))
        return self._claimed()

    def _of_earlier_receipts(self) -> str:
        """Claim the key of the last erasure receipt. A log that came from a folder may have receipts and no seal."""
        log, key = self._log, ""
        if log.version(log.id) > 1:  # its own stream lists its erasures
            for events in log.between(0, log.end().position, topics_other_than([ErasureFinished])):
                key = events[-1].envelope.facts.key
        return key and self._claim(key)
