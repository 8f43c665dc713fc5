"""Mnemolog is in no package registry, so advice to install it by name could fetch a stranger's package."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("mnemolog", "domain", "infrastructure", "projections", "replay", "docs", "examples")


def texts():
    files = (file for folder in FOLDERS for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".md", ".js"))
    return {str(file.relative_to(ROOT)): file.read_text(encoding="utf-8") for file in (*files, ROOT / "README.md")}


def test_nothing_advises_installing_mnemolog_by_its_name():
    by_name = re.compile(r"mnemolog\[|pip install ['\"]?mnemolog")
    assert [name for name, text in texts().items() if by_name.search(text)] == []


def test_every_extra_that_is_advised_exists():
    advice = re.compile(r"""(?:pip install ['"]\.\[|needs_extra\(")([\w-]+)""")
    advised = {extra for text in texts().values() for extra in advice.findall(text)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert {"crewai", "http", "postgres", "s3", "server"} <= advised <= project["optional-dependencies"].keys()
