"""Finds the operations and the hand-written base classes.

The source is parsed and never imported, so the generator still runs when its last output is broken.
"""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class Module(NamedTuple):
    name: str
    text: str
    tree: ast.Module

    @classmethod
    def read(cls, root: Path, file: Path) -> "Module":
        text = file.read_text(encoding="utf-8")
        return cls(".".join(file.relative_to(root).with_suffix("").parts), text, ast.parse(text, file))

    def import_of(self, name: str) -> tuple[str, bool] | None:
        """The statement that brings a name of this module into another, and whether it is for type checkers only."""
        for node in self.tree.body:
            for inner in node.body if isinstance(node, ast.If) else [node]:
                if statement := self._binding(inner, name):
                    return statement, inner is not node
        return None

    def _binding(self, node: ast.stmt, name: str) -> str | None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            found = (f"{source}import {ast.unparse(one)}" for one in node.names if (one.asname or one.name) == name)
            return next(found, None)
        targets = getattr(node, "targets", [getattr(node, "target", node)])
        is_defined = any(name in (getattr(target, "id", None), getattr(target, "name", None)) for target in targets)
        return f"from {self.name} import {name}" if is_defined else None


class Declared(NamedTuple):
    """An operation."""

    module: Module
    function: ast.FunctionDef
    method: str
    groups: tuple[str, ...]


class Base(NamedTuple):
    """A class named `XBase`, from which the public class `X` is made."""

    module: Module
    node: ast.ClassDef

    @property
    def public_name(self) -> str:
        return self.node.name.removesuffix("Base")

    def constant(self, name: str) -> object:
        found = (n.value for n in self.node.body if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == name)
        return ast.literal_eval(next(found, "None"))

    def members(self) -> dict[str, ast.stmt]:
        """Its own members, and those that it inherits from another base class in its module."""
        parents = [n for n in self.module.tree.body if getattr(n, "name", "") in map(ast.unparse, self.node.bases)]
        body = [member for node in (*parents, self.node) for member in node.body]
        assigned = {ast.unparse(n.targets[0]): n for n in body if isinstance(n, ast.Assign)}
        return assigned | {n.name: n for n in body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}


def operations_in(modules: Iterable[Module]) -> Iterator[Declared]:
    for module in modules:
        for node in module.tree.body:
            for call in getattr(node, "decorator_list", ()):
                if isinstance(call, ast.Call) and ast.unparse(call.func) in ("operation", "composite"):
                    group, _, method = ast.literal_eval(call.args[0]).partition(".")
                    others = (ast.literal_eval(option.value) for option in call.keywords if option.arg == "also")
                    yield Declared(module, node, method, (group, *others))


def bases_in(modules: Iterable[Module]) -> Iterator[Base]:
    for module in modules:
        for node in module.tree.body:
            if isinstance(node, ast.ClassDef) and node.name.endswith("Base"):
                yield Base(module, node)
