"""Writes a long list as a few stretches of cells, so that a checkpoint's size doesn't grow with the list's."""

from collections.abc import Sequence
from math import isqrt
from secrets import token_urlsafe

from mnemolog.domain.checkpoints.index import Index
from mnemolog.domain.checkpoints.items import Cells, Node, Stretch, children
from mnemolog.domain.checkpoints.shapes import Shape

_MOST_INLINE = 8


class Layout:
    """The cells that one write to the session adds."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._added: dict[str, list[Node]] = {}

    def records(self) -> list[Cells]:
        return [Cells(series, self._end(series), tuple(nodes)) for series, nodes in self._added.items()]

    def expand(self, members: Sequence[Node | Stretch]) -> list[Node]:
        """List a list's members, including the cells that this write adds."""
        nodes: list[Node] = []
        for member in members:
            if not isinstance(member, Stretch):
                nodes.append(member)
                continue
            end = self._end(member.series)
            nodes += self._index.expand([Stretch(member.series, member.start, min(member.stop, end))])
            nodes += self._added.get(member.series, [])[max(member.start - end, 0) : max(member.stop - end, 0)]
        return nodes

    def of(self, members: Sequence[Shape], before: Shape | None, kept: int) -> tuple[Node | Stretch, ...]:
        """Lay out a list's members. `kept` is how many at the start are exactly those of `before`."""
        if len(members) <= _MOST_INLINE:
            return tuple(member.node for member in members)
        old = [stretch for stretch in children(before.node) if isinstance(stretch, Stretch)] if before else []
        # Each edit adds a stretch. Copying the cells now and then costs less than listing many in each checkpoint.
        if len(old) > max(_MOST_INLINE, isqrt(len(members))):
            old = []
        series = old[-1].series if old else token_urlsafe(8)
        stretches, rest = (old, members[kept:]) if old and kept else ([], members)
        places = {} if stretches else self._places(old)
        for member in rest:
            if not (stretches and self._holds(stretches[-1].series, stretches[-1].stop, member.node)):
                own, place = places.get(member.node) or self._add(series, member.node)
                if not stretches or (stretches[-1].series, stretches[-1].stop) != (own, place):
                    stretches.append(Stretch(own, place, place))
            stretches[-1] = Stretch(stretches[-1].series, stretches[-1].start, stretches[-1].stop + 1)
        return tuple(stretches)

    def _places(self, stretches: list[Stretch]) -> dict[Node, tuple[str, int]]:
        places: dict[Node, tuple[str, int]] = {}
        for stretch in stretches:
            cells = self._index.cells.get(stretch.series, {})
            for place in filter(cells.__contains__, range(stretch.start, stretch.stop)):
                places.setdefault(cells[place].node, (stretch.series, place))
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
