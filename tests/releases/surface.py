"""What programs may rely on, one promise to a line. Only what a release's user docs show is promised.

`python -m tests.releases.surface` adds what today's docs show. It never removes a line: a release can't take a promise
back.
"""

import re
import tempfile
from pathlib import Path

import mnemolog
from tests.releases import surface_outside, surface_python

PROMISED = Path(__file__).parent / "promised"
PARTS = {
    "python": surface_python.library,
    "adapters": surface_python.adapters,
    "cli": surface_outside.commands,
    "routes": surface_outside.routes,
    "tools": surface_outside.tools,
    "tables": surface_outside.tables,
}
_CODE = re.compile(r"^```.*?^```$|`[^`]+`", re.MULTILINE | re.DOTALL)
_WORD = re.compile(r"-{0,2}\w[\w-]*")
_SAID_ONCE = {"idempotency_key", "result"}  # Every write takes the one, and every route gives the other.
_UNDOCUMENTED_ROUTES = re.compile(r"/v1/(worker|client)/|/console/")  # Only our own client and console use these.


def promised(part):
    return set((PROMISED / f"{part}.txt").read_text(encoding="utf-8").splitlines())


def words_by_page(root):
    """The words that each page of the user docs sets as code."""
    pages = [root / "README.md", *(page for page in (root / "docs").glob("*.md") if page.name != "development.md")]
    return [set(_WORD.findall(" ".join(_CODE.findall(page.read_text(encoding="utf-8"))))) for page in pages]


def is_shown(part, line, pages):
    """Whether one page has both the thing's name and its argument or field. In doubt, this promises too much."""
    subject, _, detail = re.sub(" (takes|gives|needs|is the async twin of|is) ", "\t", line, count=1).partition("\t")
    if part == "cli":
        words = {*re.findall(r"(?<= )[a-z][\w-]*", subject), *re.findall(r"^-[\w-]+", detail)}
    elif part == "tables":
        words = {*re.findall(r"[a-z_]+", subject.removeprefix("report ")), *detail.split()[:1]}
    elif " is the async twin of " in line:  # The docs say once that every call has one.
        words = {detail}
    else:
        names = [name for name in _WORD.findall(re.sub(r"\(.*?\)|\{.*?\}", "", subject)) if not name.startswith("__")]
        named = re.findall(r"\w+", re.split("[=: ]", detail)[0]) if re.search(" (takes|gives) ", line) else []
        words = {names[-1], *named[-1:]} - _SAID_ONCE
    return not _UNDOCUMENTED_ROUTES.search(line) and any(words <= page for page in pages)


def main():
    pages = words_by_page(Path(__file__).parents[2])
    with tempfile.TemporaryDirectory() as folder, mnemolog.open(Path(folder, "store"), embedder=None) as store:
        for part, offered in PARTS.items():
            lines = promised(part) | {line for line in offered(store) if is_shown(part, line, pages)}
            (PROMISED / f"{part}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")


if __name__ == "__main__":
    main()
