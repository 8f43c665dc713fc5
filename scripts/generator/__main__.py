"""Writes mnemolog/api/generated, or with --check says which of its files are stale."""

import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.generator.class_source import FIRST_LINE, source_of
from scripts.generator.declarations import Module, bases_in, operations_in

ROOT = Path(__file__).resolve().parents[2]
GENERATED = ROOT / "mnemolog" / "api" / "generated"
GROUPS_WITHOUT_A_CLASS = ("client", "context", "search", "tandem", "worker")  # only the library itself calls these


def generated_files() -> dict[str, str]:
    """The text that each file of the folder should have, by its name."""
    operations = list(operations_in(_modules("mnemolog/operations/**/*.py")))
    bases = list(bases_in(_modules("mnemolog/api/*.py")))
    known = {*(base.constant("GROUP") for base in bases), *GROUPS_WITHOUT_A_CLASS}
    if unknown := {group for declared in operations for group in declared.groups} - known:
        raise SystemExit(f"No class in mnemolog/api has the group {min(unknown)!r}. Check the operation's name.")
    files = {f"{base.public_name.lower()}.py": source_of(base, operations) for base in bases}
    return _formatted(files | {"__init__.py": f"{FIRST_LINE}\n"})


def stale_files(wanted: dict[str, str]) -> list[str]:
    present = {file.name: file.read_text(encoding="utf-8") for file in GENERATED.glob("*.py")}
    return sorted(name for name in {*wanted, *present} if wanted.get(name) != present.get(name))


def _modules(pattern: str) -> list[Module]:
    return [Module.read(ROOT, file) for file in sorted(ROOT.glob(pattern))]


def _formatted(files: dict[str, str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        for command in (["check", "--select", "I", "--fix"], ["format"]):
            options = ["--quiet", "--no-cache", "--config", ROOT / "pyproject.toml", folder]
            subprocess.run([sys.executable, "-m", "ruff", *command, *options], check=True, cwd=ROOT)
        return {name: Path(folder, name).read_text(encoding="utf-8") for name in files}


def main() -> None:
    wanted = generated_files()
    stale = stale_files(wanted)
    if stale and "--check" in sys.argv:
        sys.exit(f"These generated files are stale: {', '.join(stale)}. Run scripts/generate.")
    GENERATED.mkdir(exist_ok=True)
    for name in stale:
        if name in wanted:
            (GENERATED / name).write_text(wanted[name], encoding="utf-8")
        else:
            (GENERATED / name).unlink()


if __name__ == "__main__":
    main()
