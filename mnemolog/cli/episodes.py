"""`mnemolog episodes`"""

from collections.abc import Iterable

import msgspec

import mnemolog
from mnemolog.cli import records
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import prints
from mnemolog.cli.tables import print_fields
from mnemolog.cli.text import clipped, moment
from mnemolog.domain.learning.episodes import Episode

commands = Commands("episodes", "Record and recall what agents tried.", example='episodes recall "the last 5 failures"')

_FACETS = "--failure --task-type --domain --role"


@commands.add("record", example='episodes record "Book a flight" --outcome failure --error "No seats left" --user ada')
@prints(
    "episodes.record", f"TASK --outcome --error:errors --step:steps {_FACETS} --metadata --idempotency-key", create=True
)
def record(call: CommandCall, episode: mnemolog.Episode) -> None:
    """Store one attempt at a task."""
    call.out.say(f"Recorded episode {episode.id}: {_verdict(episode)}.")


@commands.add("list", example="episodes list --outcome failure --user ada")
@prints("episodes.list", f"--outcome {_FACETS} --where --known-at --limit --after")
def list_(call: CommandCall, found: list[mnemolog.Episode]) -> None:
    """List episodes, newest first."""
    _print(call, found)
    if not found:
        call.found_nothing("episodes")


@commands.add("show", example="episodes show 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
@prints("episodes.get", "ID --known-at")
def show(call: CommandCall, episode: mnemolog.Episode) -> None:
    """Show an episode in full, with its evaluations."""
    fields = msgspec.to_builtins(episode) | {"at": episode.at, "latency": episode.latency and str(episode.latency)}
    print_fields(call.out, {name: v for name, v in fields.items() if name != "text" and (v or v == 0)})


@commands.add("evaluate", example='episodes evaluate 5f0c9a3e7b1d2c4a6e8f0b1d failure --by person --note "Wrong date"')
@prints("episodes.evaluate", "ID OUTCOME --score --by --note --failure --idempotency-key")
def evaluate(call: CommandCall, evaluation: mnemolog.Evaluation) -> None:
    """Judge an episode afterwards."""
    call.out.say(f"The outcome of episode {evaluation.episode} is now {evaluation.outcome}.")


@commands.add("recall", example='episodes recall "the last five failures with timeouts" --user ada')
@prints("episodes.recall", f"QUERY -k/--k/--limit:k --outcome {_FACETS}")
def recall(call: CommandCall, found: mnemolog.Recall) -> None:
    """Find the episodes most like a task, and the patterns that match it."""
    if found.warning:
        call.out.warn(found.warning)
    for pattern in found.patterns:
        call.out.line(f"{pattern.id}  pattern", "dim")
        call.out.say(pattern.text, indent=2)
    _print(call, found)
    if not found.episodes and not found.patterns:
        call.found_nothing("matching episodes")


def _print(call: CommandCall, episodes: Iterable[Episode]) -> None:
    for episode in episodes:
        call.out.line(f"{episode.id}  {moment(episode.at)}  {_verdict(episode)}", "dim")
        for text in (episode.task, *episode.errors[-1:]):
            call.out.say(clipped(text, records.LISTED_CHARACTERS), indent=2)


def _verdict(episode: Episode) -> str:
    return f"{episode.outcome} ({episode.failure})" if episode.failure else episode.outcome
