"""`seal`, `seals`, and the groups `keys`, `proofs` and `evidence`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import name_option
from mnemolog.cli.parameters import PATH, offers
from mnemolog.cli.tables import Table, print_fields
from mnemolog.cli.text import counted, moment
from mnemolog.formats.seals import read_proof, read_seal, verify_evidence
from mnemolog.operations.seals.bundles import Evidence
from mnemolog.operations.seals.proofs import InclusionProof, Proof

commands = Commands()
keys = Commands("keys", "The store's signing keys.", example="keys show")
proofs = Commands("proofs", "Proofs about a seal.", example="proofs inclusion 12")
evidence = Commands("evidence", "Bundles of events that verify without the store.", example="evidence verify r1.jsonl")

Key = Annotated[str | None, name_option("A public key that was kept elsewhere. Default: the store's own.", "BASE64")]
Later = Annotated[Path | None, typer.Option("--seal", metavar="FILE", help="Default: a fresh seal.")]
Checked = Annotated[Path, typer.Argument(metavar="FILE", help="The file to check.")]
_PEM_BYTES = 2**16


@commands.add("seal", example="seal --store ./memory")
@offers("store.seal", "--idempotency-key")
def seal(call: CommandCall, **given: Any) -> None:
    """Sign the log as it stands, and print the seal. Keep it somewhere else."""
    with call.store() as store:
        made = store.seal(**given)
    call.out.data(made)
    if not call.options.json:
        typer.echo(made.text.encode(), nl=False)  # a note is UTF-8, whatever the terminal's encoding


@commands.add("seals", example="seals --json")
def seals(call: CommandCall) -> None:
    """List the seals that the log records."""
    with call.store() as store:
        found = store.seals()
    rows = [(one.size, one.epoch, one.sealed_at and moment(one.sealed_at), one.root) for one in found]
    call.out.data(found)
    call.print_list(
        Table(("events", "epoch", "sealed", "root"), rows), "The log has never been sealed. Run `mnemolog seal`."
    )


@keys.add("show", example="keys show")
def show(call: CommandCall) -> None:
    """Print the public key. With --json, the earlier ones too."""
    with call.store() as store:
        key = store.public_key()
        call.out.data({"key": key, "keys": store.public_keys()})
    call.out.line(key)


@keys.add("rotate", example="keys rotate")
@offers("store.rotate_key", "--idempotency-key")
def rotate(
    call: CommandCall,
    pem: Annotated[Path | None, typer.Option(metavar="FILE", help="The new private key. Default: make one.")] = None,
    **given: Any,
) -> None:
    """Sign with a new key, and print its public half. The old key signs it, and is destroyed."""
    with call.store() as store:
        key = store.rotate_key(_start_of(pem) if pem else None, **given)
    call.out.data({"key": key})
    call.out.line(key)


@proofs.add("inclusion", example="proofs inclusion 12 --seal seal.txt")
def inclusion(
    call: CommandCall,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="A position in the log, or an item's id.")],
    seal: Later = None,
) -> None:
    """Print a proof, in JSON, that an event is under a seal."""
    is_position = event.isdecimal() and len(event) < 20  # an id has 24 characters, which may all be digits
    with call.store() as store:
        proof = store.prove_inclusion(int(event) if is_position else event, read_seal(seal) if seal else None)
    call.using(json=True).out.data(proof)


@proofs.add("consistency", example="proofs consistency january.txt")
def consistency(
    call: CommandCall,
    earlier: Annotated[Path, typer.Argument(metavar="FILE", help="The earlier seal.")],
    seal: Later = None,
) -> None:
    """Print a proof, in JSON, that a seal extends an earlier one."""
    with call.store() as store:
        proof = store.prove_consistency(read_seal(earlier), read_seal(seal) if seal else None)
    call.using(json=True).out.data(proof)


@proofs.add("verify", example="proofs verify proof.json")
def verify_proof(call: CommandCall, file: Checked, key: Key = None) -> None:
    """Check a proof. With --key, no store is needed."""
    trusted = [key] if key else _own_keys(call)
    proof = read_proof(file)
    ok = any(map(proof.verify, trusted))
    call.out.data({"ok": ok, "claim": _claim(proof), "seal": proof.seal})
    if not ok:
        call.out.say("FAILED: the proof does not hold, or its seal is not signed by this key.", "bold red")
        raise typer.Exit(1)
    call.out.say(f"OK: {_claim(proof)}\n\n{proof.seal}")


@evidence.add("create", example="evidence create r1.jsonl --user ada --run r1")
@offers("memory.evidence", "FILE:path --run --since --until", path=PATH)
def create(call: CommandCall, path: Path, **given: Any) -> None:
    """Write a bundle for a run, a user (--user) or a period."""
    if not (given or call.options.user):
        raise typer.BadParameter("nothing is selected. Give --run, --user, --since or --until.")
    if call.options.agent or call.options.purpose or call.options.all_users:
        raise typer.BadParameter("--agent, --purpose and --all-users don't apply to a bundle. Leave them out.")
    with call.store() as store:
        made = store.evidence(path, **call.options.names(), **given)
    call.out.say(f"Wrote {counted(made.events, 'event')} to {path}.")
    _describe(call, made)


@evidence.add("verify", example="evidence verify r1.jsonl")
def verify_bundle(call: CommandCall, file: Checked, key: Key = None) -> None:
    """Check a bundle. With --key, no store is needed."""
    for trusted in [key] if key else _own_keys(call):
        if verdict := verify_evidence(file, trusted):
            call.out.say(f"OK: {counted(verdict.events, 'event')} verified.", "green")
            _describe(call, verdict)
            return
    call.out.data(verdict)
    call.out.say(f"FAILED: {counted(len(verdict.problems), 'problem')}.", "bold red")
    for problem in verdict.problems:
        call.out.say(problem.text, indent=2)
    raise typer.Exit(1)


def _describe(call: CommandCall, bundle: Evidence) -> None:
    header, bodies = bundle.header, ", ".join(f"{count:,} {state}" for state, count in sorted(bundle.bodies.items()))
    call.out.data(bundle)
    about = " ".join([header.selector, *header.targets[:1]])
    print_fields(call.out, {"for": about, "since": header.since, "until": header.until, "bodies": bodies})
    for caveat in bundle.caveats:
        call.out.say(caveat, "dim")


def _claim(proof: Proof) -> str:
    if isinstance(proof, InclusionProof):
        return f"event {proof.position:,} is under this seal."
    return "this seal extends the earlier one in the proof."


def _own_keys(call: CommandCall) -> list[str]:
    with call.store() as store:
        return store.public_keys()


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PEM_BYTES)


for _group in (keys, proofs, evidence):
    commands.include(_group)
