"""What the demo's steps share."""

from contextlib import ExitStack
from types import TracebackType
from typing import Any, Self

import mnemolog
from mnemolog.cli.call import NO_EMBEDDER, CommandCall
from mnemolog.cli.search import try_sync
from mnemolog.formats.messages import MessageFile

INDENT = 3


class Tour:
    store: mnemolog.Store

    def __init__(self, call: CommandCall, source: MessageFile, is_example: bool, question: str | None) -> None:
        self.call = call
        self.out = call.out
        self.source = source
        self.is_example = is_example
        self.question = question or ""
        self.best: mnemolog.Hit | None = None
        self.fact: str | None = None
        """What to remember of the best hit, if there are better words than its own."""
        self.record: mnemolog.Record | None = None
        self.ok = True
        self.suggestions: list[tuple[str, ...]] = []
        """Commands to try next, without the common options. They must only read, or the store can't be replaced."""
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self.store = self._stack.enter_context(self.call.store(create=True))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, trace)

    def reopen(self) -> None:
        self.close()
        self.store = self._stack.enter_context(self.call.store())

    def close(self) -> None:
        self._stack.close()

    def memory(self, actor: str, purpose: str, **options: Any) -> mnemolog.Memory:
        """Return the memory of the tour's user, for the given actor and purpose."""
        given = self.call.options
        return self.call.using(actor=given.actor or actor, purpose=given.purpose or purpose, **options).scope(
            self.store
        )

    def catch_up(self) -> None:
        """Index and embed. If the model fails, the rest of the tour does without it."""
        if failure := try_sync(self.out, self.call.scope(self.store)):
            self.out.warn(f"The demo carries on by keywords only. {failure}")
            self.call = self.call.using(embedder=NO_EMBEDDER)
            self.reopen()

    def say(self, text: str, style: str = "") -> None:
        self.out.say(text, style, indent=INDENT)

    def check(self, passed: bool, success: str, failure: str) -> None:
        self.ok &= passed
        self.say(success if passed else failure, "green" if passed else "bold red")
