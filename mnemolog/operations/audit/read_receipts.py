"""Looking up the receipt of one read."""

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.results import Receipt
from mnemolog.domain.times import to_datetime
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation


@operation("memory.receipt", "read")
def receipt(handle: Handle, /, id: str) -> Receipt:
    """What a read returned, and to whom. A query is content, so this is a read too."""

    def query(access: Access) -> Reading[Receipt]:
        envelope = access.require(handle.log, id, "receipt").envelope
        event, facts = handle.log.event(envelope.stream, 1), envelope.facts
        if event is None or not isinstance(facts, ItemsRead):
            raise access.not_found(id, "receipt")
        if LEVEL[facts.classification] > LEVEL[access.clearance]:
            raise Refusal(access.not_found(id, "receipt"), "clearance", envelope)
        body, name = body_of(event), handle.present(access).name
        receipt = Receipt(
            envelope.stream, facts.operation, body and body.query, tuple(facts.references()),
            name(envelope.actor), name(facts.purpose), to_datetime(envelope.recorded_at),
        )  # fmt: skip
        return Reading(receipt, spans=((envelope.stream, 1, 1),))

    return handle.read(query)[0]
