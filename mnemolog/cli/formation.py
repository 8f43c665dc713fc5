"""`mnemolog extract`, `consolidate`, `summarize` and `form`"""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.cli.backups import keep_maintaining, maintain_once
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import duration_option, name_option
from mnemolog.cli.records import Once
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import counted
from mnemolog.infrastructure.chat_model import ChatModel
from mnemolog.operations.forming.all_sessions import forming_job
from mnemolog.operations.forming.rounds import Formed

commands = Commands()
_MODEL = "--base-url http://localhost:8080/v1 --model my-model"

Session = Annotated[str, typer.Argument(metavar="SESSION", help="The session's name.")]
Url = Annotated[
    str | None,
    name_option("An OpenAI-compatible endpoint. Default: $MNEMOLOG_LLM_URL. Its key is $MNEMOLOG_LLM_KEY.", "URL"),
]
Name = Annotated[str | None, name_option("The model's name there. Default: $MNEMOLOG_LLM_MODEL.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="How long one answer may take.")]
Review = Annotated[bool, typer.Option("--review", help="Queue every result as a proposal.")]


@commands.add("extract", example=f"extract s1 --user ada {_MODEL}")
def extract(
    call: Call,
    session: Session,
    base_url: Url = None,
    model: Name = None,
    timeout: Timeout = 60,
    review: Review = False,
    idempotency_key: Once = None,
) -> None:
    """Have a model turn a session's new messages into records."""
    chat = _model(base_url, model, timeout)
    _form(call, lambda memory: memory.extract(session, model=chat, review=review, idempotency_key=idempotency_key))


@commands.add("consolidate", example=f"consolidate --user ada {_MODEL}")
def consolidate(
    call: Call,
    base_url: Url = None,
    model: Name = None,
    timeout: Timeout = 60,
    review: Review = False,
    idempotency_key: Once = None,
) -> None:
    """Have a model retract records that are repeated or out of date."""
    chat = _model(base_url, model, timeout)
    _form(call, lambda memory: memory.consolidate(model=chat, review=review, idempotency_key=idempotency_key))


@commands.add("summarize", example=f"summarize s1 --user ada {_MODEL}")
def summarize(
    call: Call,
    session: Session,
    base_url: Url = None,
    model: Name = None,
    timeout: Timeout = 60,
    idempotency_key: Once = None,
) -> None:
    """Have a model bring a session's summary up to date, and print it."""
    chat = _model(base_url, model, timeout)
    with call.memory() as memory:
        summary = memory.summarize(session, model=chat, idempotency_key=idempotency_key)
    call.out.data(summary)
    if summary is None:
        call.found_nothing(f"messages of session {session!r}", memory)
    else:
        call.out.say(summary.text or "")


@commands.add("form", example=f"form --project support --all-users --every 10m {_MODEL}")
def form(
    call: Call,
    base_url: Url = None,
    model: Name = None,
    timeout: Timeout = 60,
    review: Review = False,
    summarize: Annotated[bool, typer.Option("--summarize", help="Keep each session's summary too.")] = False,
    consolidate: Annotated[bool, typer.Option("--consolidate", help="Consolidate afterwards.")] = False,
    every: Annotated[timedelta | None, duration_option("Repeat at this interval, until stopped.")] = None,
    name: Annotated[str, name_option("The job's name. Processes with the same one take turns.")] = "forming",
) -> None:
    """Extract from every session in the scope, once or at intervals."""
    chat = _model(base_url, model, timeout)
    with call.store() as store:
        wanted = {"review": review, "summarize": summarize, "consolidate": consolidate}
        jobs: list[Any] = [forming_job(call.scope(store), model=chat, name=name, **wanted)]
        if every:
            keep_maintaining(call, store, jobs, {name: every})
        else:
            maintain_once(call, store, jobs)


def _model(base_url: str | None, name: str | None, timeout: float) -> ChatModel:
    base_url, name = base_url or os.environ.get("MNEMOLOG_LLM_URL"), name or os.environ.get("MNEMOLOG_LLM_MODEL")
    if not base_url or not name:
        raise typer.BadParameter("give --base-url and --model, or set MNEMOLOG_LLM_URL and MNEMOLOG_LLM_MODEL.")
    try:
        return ChatModel(base_url, name, api_key=os.environ.get("MNEMOLOG_LLM_KEY") or None, timeout=timeout)
    except mnemolog.Invalid as error:
        raise typer.BadParameter(str(error)) from None


def _form(call: Call, work: Callable[[mnemolog.Memory], Formed]) -> None:
    with call.memory() as memory:
        formed = work(memory)
    call.out.data(formed)
    rows: list[tuple[Any, ...]] = [(record.change, record.id, record.text) for record in formed.records]
    rows += [(f"proposed: {proposal.action}", proposal.id, proposal.text) for proposal in formed.proposals]
    if rows:
        print_table(call.out, Table(("change", "id", "text"), rows))
    if formed.skipped:
        call.out.say(f"{counted(formed.skipped, 'fact')} needed no change.")
    elif not rows:
        call.found_nothing("new facts", memory)
