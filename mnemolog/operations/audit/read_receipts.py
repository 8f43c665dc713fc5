"""Looking up the receipt of one read."""

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.results import Receipt
from mnemolog.domain.times import to_datetime
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation


@operation("memory.receipt", "read")
def receipt(handle: Handle, /, id: str) -> Receipt:
    """Return the receipt of a read, which says what it returned and to whom.

    The receipt holds the read's query, which is content, so looking it up leaves a read receipt too.

    Args:
        id: The id of the receipt, as in `hits.receipt`.

    Raises:
        NotFound: There is no such receipt, or this handle may not see it.
    """

    def query(access: Access) -> Reading[Receipt]:
        envelope = access.require(handle.log, id, "receipt").envelope
        event, facts = handle.log.event(envelope.stream, 1), envelope.facts
        if event is None or not isinstance(facts, ItemsRead):
            raise access.not_found(id, "receipt")
        if not access.clears(facts.classification):
            raise Refusal(access.not_found(id, "receipt"), "clearance", envelope)
        body, name = body_of(event), handle.present(access).name
        text, items, at = body and body.query, tuple(facts.references()), to_datetime(envelope.recorded_at)
        receipt = Receipt(envelope.stream, facts.operation, text, items, name(envelope.actor), name(facts.purpose), at)
        return Reading(receipt, spans=((envelope.stream, 1, 1),))

    return handle.read(query)[0]
