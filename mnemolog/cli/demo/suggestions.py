"""Commands that work as printed, in the shell that started the demo."""

import shlex
import shutil
import sys
from pathlib import Path

from mnemolog.cli.call import CommandCall

_WHOLE_STORE = ("audit", "verify", "status", "serve")
_CONSOLE_GRANT = ("--rights", "read,all_users,approve,erase,audit", "--clearance", "restricted", "--holder", "auditor")


def console_lines(call: CommandCall) -> list[str]:
    """The token is for the whole tenant, as the reports require."""
    return [
        command_line(call.using(project=None, user=None, agent=None), "grant", *_CONSOLE_GRANT),
        command_line(call, "serve"),
    ]


def server_install_line() -> str:
    """The `pip` on the PATH may belong to another environment, where this package is not installed."""
    return shlex.join([_shortened(Path(sys.executable)), "-m", "pip", "install", ".[server]"])


def command_line(call: CommandCall, *words: str) -> str:
    options = {"store": call.location}
    if words[0] not in _WHOLE_STORE:
        options |= {key: name for key, name in call.options.names().items() if key not in ("actor", "purpose")}
    if words[0] in ("search", "serve") and call.embedder:
        options["embedder"] = call.embedder
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    if words[-1].startswith("-"):
        return shlex.join([*_program(), *words[:-1], *flags, "--", words[-1]])
    return shlex.join([*_program(), *words, *flags])


def _program() -> list[str]:
    """`mnemolog` is often not on the PATH: it may have been run from a checkout, or an inactive environment."""
    started, on_path = Path(sys.argv[0]).absolute(), shutil.which("mnemolog")
    if started.name != "mnemolog" or not started.is_file():
        return [sys.executable, "-m", "mnemolog"]
    if on_path and started.samefile(on_path):
        return ["mnemolog"]
    return [_shortened(started)]


def _shortened(program: Path) -> str:
    return str(program.relative_to(Path.cwd()) if Path.cwd() in program.parent.parents else program)
