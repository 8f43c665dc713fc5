"""The demo's erasure. It is of a visitor made for the purpose, so that the commands suggested afterwards still work."""

import secrets

from mnemolog.cli.demo.tour import Tour
from mnemolog.cli.text import counted


def erase_a_visitor(tour: Tour) -> object:
    visitor = f"visitor-{secrets.token_hex(4)}"
    address = f"{visitor}@example.com"
    memory = tour.memory("assistant", "demo", user=visitor)
    message = memory.session("hello").append("user", f"Write to me at {address}")
    memory.remember(f"Their address is {address}", sources=[message.id], classification="personal")
    seal, before = tour.store.seal(), _files_holding(tour, visitor)
    tour.say(f"A visitor leaves an address, which is now in {counted(before, 'file')}. The log is sealed.")
    receipt = tour.memory("reviewer", "demo").erase(user=visitor, reason="request 17")
    after, holds = _files_holding(tour, visitor), tour.store.verify(against=seal).ok
    tour.check(before > 0 and not after, "Erased: no byte of any file names them.", "The erasure left text behind.")
    tour.check(holds, "The seal from before the erasure still verifies.", "The earlier seal no longer verifies.")
    return {"files_before": before, "files_after": after, "seal_verifies": holds, "receipt": receipt}


def _files_holding(tour: Tour, text: str) -> int:
    tour.close()  # closing any other descriptor of a database would drop this process's locks on it
    count = sum(text.encode() in file.read_bytes() for file in tour.store.path.rglob("*") if file.is_file())
    tour.reopen()
    return count
