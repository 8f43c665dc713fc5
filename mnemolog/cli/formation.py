"""`mnemolog extract`, `consolidate`, `summarize` and `form`"""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.api.jobs import forming_job
from mnemolog.cli.backups import keep_maintaining, maintain_once
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import duration_option
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import counted
from mnemolog.infrastructure.chat_model import ChatModel
from mnemolog.operations.forming.rounds import Formed

commands = Commands()
_MODEL = "--base-url http://localhost:8080/v1 --model my-model"

Every = Annotated[timedelta | None, duration_option("Repeat at this interval, until stopped.")]
model_options = offers(
    ChatModel,
    "--base-url --model --timeout",
    base_url=Style(
        metavar="URL",
        required=False,
        help="An OpenAI-compatible endpoint. Default: $MNEMOLOG_LLM_URL. Its key is $MNEMOLOG_LLM_KEY.",
    ),
    model=Style(required=False, help="The model's name there. Default: $MNEMOLOG_LLM_MODEL."),
    timeout=Style(metavar="SECONDS"),
)
"""Gives a command the options that `take_model` reads."""


@commands.add("extract", example=f"extract s1 --user ada {_MODEL}")
@offers("memory.extract", "SESSION --review --idempotency-key")
@model_options
def extract(call: CommandCall, **given: Any) -> None:
    """Have a model turn a session's new messages into records."""
    chat = take_model(given)
    _form(call, lambda memory: memory.extract(model=chat, **given))


@commands.add("consolidate", example=f"consolidate --user ada {_MODEL}")
@offers("memory.consolidate", "--review --idempotency-key")
@model_options
def consolidate(call: CommandCall, **given: Any) -> None:
    """Have a model retract records that are repeated or out of date."""
    chat = take_model(given)
    _form(call, lambda memory: memory.consolidate(model=chat, **given))


@commands.add("summarize", example=f"summarize s1 --user ada {_MODEL}")
@offers("memory.summarize", "SESSION --idempotency-key")
@model_options
def summarize(call: CommandCall, session: str, **given: Any) -> None:
    """Have a model bring a session's summary up to date, and print it."""
    chat = take_model(given)
    with call.memory() as memory:
        summary = memory.summarize(session, model=chat, **given)
    call.out.data(summary)
    if summary is None:
        call.found_nothing(f"messages of session {session!r}")
    else:
        call.out.say(summary.text or "")


@commands.add("form", example=f"form --project support --all-users --every 10m {_MODEL}")
@offers(forming_job, "--review --summarize --consolidate --name")
@model_options
def form(call: CommandCall, every: Every = None, **given: Any) -> None:
    """Extract from every session in the scope, once or at intervals."""
    chat = take_model(given)
    with call.store() as store:
        jobs: list[Any] = [forming_job(call.scope(store), model=chat, **given)]
        if every:
            keep_maintaining(call, store, jobs, {given["name"]: every})
        else:
            maintain_once(call, store, jobs)


def take_model(given: dict[str, Any]) -> ChatModel:
    """Remove the model's options from those given, and return the model that they name."""
    base_url = given.pop("base_url", os.environ.get("MNEMOLOG_LLM_URL"))
    name, timeout = given.pop("model", os.environ.get("MNEMOLOG_LLM_MODEL")), given.pop("timeout")
    if not base_url or not name:
        raise typer.BadParameter("give --base-url and --model, or set MNEMOLOG_LLM_URL and MNEMOLOG_LLM_MODEL.")
    try:
        return ChatModel(base_url, name, api_key=os.environ.get("MNEMOLOG_LLM_KEY") or None, timeout=timeout)
    except mnemolog.Invalid as error:
        raise typer.BadParameter(str(error)) from None


def _form(call: CommandCall, work: Callable[[mnemolog.Memory], Formed]) -> None:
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
        call.found_nothing("new facts")
