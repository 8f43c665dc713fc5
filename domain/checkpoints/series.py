"""Writing a long list as a few runs of cells, so that a checkpoint's size doesn't grow with the list's."""

from collections.abc import Sequence
from math import isqrt
from secrets import token_urlsafe

from mnemolog.domain.checkpoints.index import Index
from mnemolog.domain.checkpoints.items import Cells, Node, Run, children
from mnemolog.domain.checkpoints.shapes import Shape

_MOST_INLINE = 8


class Layout:
    """The cells that one write to the session adds."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._added: dict[str, list[Node]] = {}

    def records(self) -> list[Cells]:
        return [Cells(series, self._end(series), tuple(nodes)) for series, nodes in self._added.items()]

    def expand(self, members: Sequence[Node | Run]) -> list[Node]:
        """A list's members, counting the cells that this write adds."""
        nodes: list[Node] = []
        for member in members:
            if not isinstance(member, Run):
                nodes.append(member)
                continue
            end = self._end(member.series)
            nodes += self._index.expand([Run(member.series, member.start, min(member.stop, end))])
            nodes += self._added.get(member.series, [])[max(member.start - end, 0) : max(member.stop - end, 0)]
        return nodes

    def of(self, members: Sequence[Shape], before: Shape | None, kept: int) -> tuple[Node | Run, ...]:
        """`kept` is how many members at the start are exactly those of `before`."""
        if len(members) <= _MOST_INLINE:
            return tuple(member.node for member in members)
        old = [run for run in children(before.node) if isinstance(run, Run)] if before else []
        # Each edit adds a run. Copying the cells now and then costs less than repeating the runs in every checkpoint.
        if len(old) > max(_MOST_INLINE, isqrt(len(members))):
            old = []
        series = old[-1].series if old else token_urlsafe(8)
        runs, rest = (old, members[kept:]) if old and kept else ([], members)
        places = {} if runs else self._places(old)
        for member in rest:
            if not (runs and self._holds(runs[-1].series, runs[-1].stop, member.node)):
                own, place = places.get(member.node) or self._add(series, member.node)
                if not runs or (runs[-1].series, runs[-1].stop) != (own, place):
                    runs.append(Run(own, place, place))
            runs[-1] = Run(runs[-1].series, runs[-1].start, runs[-1].stop + 1)
        return tuple(runs)

    def _places(self, runs: list[Run]) -> dict[Node, tuple[str, int]]:
        places: dict[Node, tuple[str, int]] = {}
        for run in runs:
            cells = self._index.cells.get(run.series, {})
            for place in filter(cells.__contains__, range(run.start, run.stop)):
                places.setdefault(cells[place].node, (run.series, place))
        return places

    def _holds(self, series: str, place: int, node: Node) -> bool:
        cell = self._index.cells.get(series, {}).get(place)
        return cell is not None and cell.node == node

    def _add(self, series: str, node: Node) -> tuple[str, int]:
        added = self._added.setdefault(series, [])
        added.append(node)
        return series, self._end(series) + len(added) - 1

    def _end(self, series: str) -> int:
        return self._index.ends.get(series, 0)
