"""`mnemolog backup`, `restore`, `log export`, `log import` and `maintain`"""

import json
import queue
import signal
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import parse_duration
from mnemolog.cli.parameters import PATH, Style, offers
from mnemolog.cli.text import counted
from mnemolog.formats.log_transfer import export_log, import_log
from mnemolog.formats.restore import restore as restore_store
from mnemolog.operations.storage.upkeep import JOBS, JobResult, choose_jobs

commands = Commands()
_log = Commands("log", "Move a whole log as JSON Lines.", example="log export memory.jsonl")
_JOB_NAMES = ", ".join(job.name for job in JOBS)
_RECEIPTS = "--receipts --without-receipts --trust"
_RECEIPT_STYLES = {
    "receipts": Style(
        type=list[str], parser=None, metavar="PATH", help="A surviving store, a receipt's file, or a folder of them."
    ),
    "trust": Style(type=list[str], parser=None, metavar="KEY"),
}


@commands.add("backup", example="backup backups/monday")
@offers("store.backup", "FOLDER --include-key")
def backup(call: CommandCall, folder: str, **given: Any) -> None:
    """Copy the log and blobs, while writers carry on."""
    with call.whole_store().store() as store, call.out.progress() as progress:
        taken = store.backup(folder, progress=progress, **given)
    call.out.data(taken)
    call.out.say(f"Backed up {counted(taken.position, 'event')} and {counted(taken.blobs, 'blob')} to {folder}.")


@commands.add("restore", example="restore backups/monday --store restored --receipts receipts/")
@offers(
    restore_store, f"BACKUP {_RECEIPTS}", backup=PATH | Style(help="A folder that `backup` made."), **_RECEIPT_STYLES
)
def restore(call: CommandCall, backup: Path, **given: Any) -> None:
    """Make a new store from a backup, and apply again the erasures, revocations, holds and policy since."""
    with call.out.progress() as progress:
        done = restore_store(backup, call.whole_store().location, progress=progress, **given)
    call.out.data(done)
    call.out.say(f"Restored {counted(done.backup.position, 'event')} to {call.shown}, as epoch {done.epoch}.")
    again = {
        "erasure": done.erasures,
        "revocation": done.revoked,
        "hold": done.holds,
        "release": done.released,
        "policy change": done.policies,
    }
    call.out.say(f"Applied again: {', '.join(counted(len(found), noun) for noun, found in again.items())}.")
    for warning in done.warnings:
        call.out.warn(warning)


@_log.add("export", example="log export memory.jsonl")
@offers(export_log, "FILE:path")
def export(call: CommandCall, path: str) -> None:
    """Write every tenant's events and blobs to one file. It holds no private key."""
    with call.whole_store().store() as store, call.out.progress() as progress:
        done = export_log(store, path, progress=progress)
    call.out.data(done)
    call.out.say(f"Wrote {counted(done.events, 'event')} and {counted(done.blobs, 'blob')} to {path}.")


@_log.add("import", example="log import memory.jsonl --store copy")
@offers(import_log, f"FILE:path {_RECEIPTS}", path=PATH | Style(help="What `log export` wrote."), **_RECEIPT_STYLES)
def import_(call: CommandCall, path: Path, **given: Any) -> None:
    """Make a new store from an exported log, and apply again the governance since. A bad file makes none."""
    with call.out.progress() as progress:
        done = import_log(path, call.whole_store().location, progress=progress, **given)
    call.out.data(done)
    call.out.say(f"Imported {counted(done.events, 'event')} and {counted(done.blobs, 'blob')} to {call.shown}.")
    for warning in done.warnings:
        call.out.warn(warning)


commands.include(_log)


@commands.add("maintain", example="maintain --every seal=15m")
def maintain(
    call: CommandCall,
    once: Annotated[bool, typer.Option("--once", help="Do each job once; exit 1 if any fails.")] = False,
    job: Annotated[list[str] | None, typer.Option(metavar="NAME", help=f"Only this, of {_JOB_NAMES}.")] = None,
    every: Annotated[list[str] | None, typer.Option(metavar="JOB=DURATION", help="A job's interval.")] = None,
) -> None:
    """Apply retention, seal, embed, compact and tidy, at intervals until stopped.

    Without --once, --json prints one line for each job that runs.
    """
    call.whole_store()
    intervals = _intervals(job, every or [], once)
    with call.store() as store:
        if once:
            maintain_once(call, store, job)
        else:
            keep_maintaining(call, store, job, intervals)


def maintain_once(call: CommandCall, store: mnemolog.Store, jobs: list[str] | None) -> None:
    with call.out.progress() as progress:
        done = store.maintain(jobs, progress=progress)
    call.out.data({"ok": done.ok, "jobs": done.jobs})
    for result in done.jobs:
        _print(call, result)
    raise typer.Exit(0 if done.ok else 1)


def keep_maintaining(
    call: CommandCall, store: mnemolog.Store, jobs: list[str] | None, every: dict[str, timedelta]
) -> None:
    results: queue.SimpleQueue[JobResult | None] = queue.SimpleQueue()
    before = signal.signal(signal.SIGTERM, lambda *_: results.put(None))
    try:
        with store.scheduler(jobs, every=every, on_result=results.put):
            call.out.remark(f"Maintaining {call.shown}. Stop with Ctrl-C.")
            while result := _next_result(results):
                if call.out.json:
                    call.out.write(json.dumps(msgspec.to_builtins(result)) + "\n")
                if result.count or result.error:
                    _print(call, result)
    finally:
        signal.signal(signal.SIGTERM, before)


def _next_result(results: "queue.SimpleQueue[JobResult | None]") -> JobResult | None:
    """Wait in short turns, because on Windows Ctrl-C doesn't interrupt a wait."""
    while True:
        with suppress(queue.Empty):
            return results.get(timeout=0.5)


def _print(call: CommandCall, result: JobResult) -> None:
    if result.outcome == "failed":
        call.out.error(f"{result.job}: {result.error}")
    else:
        did = counted(result.count, result.unit) if result.outcome == "done" else "another process is doing it"
        call.out.say(f"{result.job}: {did}")


def _intervals(jobs: list[str] | None, given: list[str], once: bool) -> dict[str, timedelta]:
    if once and given:
        raise typer.BadParameter("--once has no intervals. Leave one of them out.", param_hint="--every")
    if wrong := [text for text in given if "=" not in text]:
        raise typer.BadParameter(f"{wrong[0]!r} names no job. Write it like seal=15m.", param_hint="--every")
    intervals = {name: parse_duration(text) for name, _, text in (pair.partition("=") for pair in given)}
    try:
        choose_jobs(jobs, intervals)
    except mnemolog.Invalid as error:
        raise typer.BadParameter(str(error)) from None
    return intervals
