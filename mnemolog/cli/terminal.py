"""All printing. A command gives both `data` and prose, and --json decides which of them reaches stdout."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.text import Text

from mnemolog.cli.text import json_document, visible
from mnemolog.cli.urls import without_passwords

Progress = Callable[[str, int, int], None]
_PATIENCE_SECONDS = 0.5
# The library's messages advise a Python caller, so the command line rewords that advice.
_ADVICE = {
    "Call sync().": "Run `mnemolog sync`.",
    "embedder=None (--embedder none)": "--embedder none",
    "mem.history() shows": "`mnemolog records history` shows",
    "history() shows": "`mnemolog records history` shows",
    "with remember().": "with `mnemolog records remember`.",
    "Call mem.session(name).remember(...).": "Give --session.",
    "store.memory(user=...)": "give --user",
    "store.memory(agent=...)": "give --agent",
    "a wider scope=.": "a wider --scope.",
}


class Terminal:
    def __init__(self, *, json: bool = False) -> None:
        self.json = json
        self._stdout = Console()
        self._stderr = Console(stderr=True)
        self.width = self._stdout.width if sys.stdout.isatty() else None
        """None in a pipe or a file, where lines stay whole for grep."""

    def data(self, value: object) -> None:
        """Print the command's result if --json was given. Call it once."""
        if self.json:
            self.write(json_document(value) + "\n")

    def say(self, text: str = "", style: str = "", *, indent: int = 0) -> None:
        """Print prose or stored text, wrapped to the terminal."""
        if not self.json:
            for line in self._wrapped(text, indent):
                self.line(" " * indent + line, style)

    def line(self, text: str, style: str = "") -> None:
        """Print one line that must not be wrapped, such as a command to copy."""
        if not self.json:
            self._stdout.print(Text(visible(text), style), soft_wrap=True)

    def render(self, table: RenderableType, indent: int) -> None:
        """Print what rich lays out, without spaces at the ends of lines. The caller has made its text safe."""
        if not self.json:
            options = self._stdout.options.update(width=max(self.width - indent, 10) if self.width else sys.maxsize)
            for segments in Segment.split_lines(self._stdout.render(table, options)):
                line = Text.assemble(" " * indent, *((part.text, part.style or "") for part in segments))
                line.rstrip()
                self._stdout.print(line, soft_wrap=True)

    def _wrapped(self, text: str, indent: int) -> list[str]:
        safe = visible(text.replace("\r\n", "\n"), keep="\n\t").expandtabs(4)
        if self.width is None:
            return safe.split("\n")
        return [line.plain.rstrip() for line in Text(safe).wrap(self._stdout, max(self.width - indent, 10))]

    def write(self, text: str) -> None:
        """Print text for programs, which the caller has made safe. In a pipe or a file it is always UTF-8."""
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.flush()
            # Windows would write its code page, which lacks most scripts, and change the line ends inside CSV cells.
            sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        else:
            sys.stdout.write(text)
        sys.stdout.flush()  # so that a closed pipe is noticed here, and not at exit

    def remark(self, text: str) -> None:
        """Print prose that matters even under --json, where it goes to stderr."""
        if self.json:
            self._complain("Note: ", "dim", text)
        else:
            self.say(text)

    def warn(self, text: str) -> None:
        self._complain("Warning: ", "yellow", text)

    def error(self, text: str) -> None:
        self._complain("Error: ", "bold red", text)

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """Give a `progress` function for the API. Its bar appears only on a terminal, and for long work."""
        if not sys.stderr.isatty():
            yield lambda task, done, total: None
            return
        from rich import progress

        columns = ("{task.description}", progress.BarColumn(), progress.TaskProgressColumn())
        bar = progress.Progress(*columns, console=self._stderr, transient=True, redirect_stdout=False)
        row, started = bar.add_task(""), time.monotonic()

        def report(task: str, done: int, total: int) -> None:
            bar.update(row, description=task, completed=done, total=total)
            if done < total and time.monotonic() - started > _PATIENCE_SECONDS:
                bar.start()

        try:
            yield report
        finally:
            if bar.live.is_started:
                bar.stop()

    def _complain(self, label: str, style: str, text: str) -> None:
        for python, shell in _ADVICE.items():
            text = text.replace(python, shell)
        message = Text.assemble((label, style), visible(without_passwords(text), keep="\n"))
        self._stderr.print(message, soft_wrap=not sys.stderr.isatty())
