"""An operation, and one call of it with its arguments bound."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from msgspec import Struct

from mnemolog.domain.actions import Action
from mnemolog.domain.values import check_flag
from mnemolog.engine.docstrings import docstring_of
from mnemolog.engine.handle import Handle
from mnemolog.engine.wire import Shape

P = ParamSpec("P")
R = TypeVar("R")

Effect = Literal["read", "write", "govern", "inspect"]
"""How a run treats an operation.

- A `read` or a `write` is a step. A replay answers it from the recording, and a fork keeps a write to itself.
- `govern` changes grants, holds or policy, or destroys content. It is no step, so a replay or a fork refuses it.
- `inspect` is no step and is always carried out. It is for reports, exports and the upkeep of a store.
"""


@dataclass(eq=False)
class Operation(Generic[P, R]):
    """One entry in the table. `mnemolog.engine.table.operation` makes one, and explains its options."""

    function: Callable[..., R]
    name: str
    effect: Effect | None
    """None for a composite, which only calls other operations."""
    action: Action
    step: str = ""
    identify: Callable[..., Any] | None = None
    unrecorded: tuple[str, ...] = ()
    around: Callable[..., R] | None = None
    served: bool = True
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    always_commits: bool = False
    destructive: bool = False

    def __post_init__(self) -> None:
        self.group, _, self.method = self.name.partition(".")
        self.step = self.step or self.name
        after_the_handle = list(inspect.signature(self.function).parameters.values())[1:]
        self.signature = inspect.Signature(after_the_handle)
        self.target = next((p.name for p in after_the_handle if p.kind is p.POSITIONAL_ONLY), None)
        """The parameter that the object supplies and its caller doesn't, such as the name of a `Session`."""
        self.extra = next((p.name for p in after_the_handle if p.kind is p.VAR_KEYWORD), None)
        """The parameter that collects other keywords."""
        self.parameters = {p.name: p for p in after_the_handle if p.name not in (self.target, self.extra)}
        self.defaults = {name: p.default for name, p in self.parameters.items() if p.default is not p.empty}
        self.flags = tuple(name for name, p in self.parameters.items() if p.annotation is bool)

    def __repr__(self) -> str:
        return f"<Operation {self.name}>"

    @cached_property
    def summary(self) -> str:
        """The first paragraph of its docstring, on one line."""
        return docstring_of(self.function).summary

    @cached_property
    def description(self) -> str:
        """Its docstring without the `Args:` section."""
        return docstring_of(self.function).description

    @cached_property
    def help(self) -> dict[str, str]:
        """What its docstring says of each parameter."""
        return docstring_of(self.function).help

    def __call__(self, handle: Handle, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Carry it out as a part of another operation. It needs its own rights, but it is no step of its own."""
        return self.function(handle.under(self.action), *args, **kwargs)

    def bind(self, /, *args: P.args, **kwargs: P.kwargs) -> "Call[R]":
        """Make a call for the pipeline. It raises `TypeError` if the arguments don't fit the signature."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        target = bound.arguments.pop(self.target) if self.target else None
        return self.call_with(bound.arguments, target)

    def call_with(self, values: dict[str, Any], target: str | None) -> "Call[R]":
        """Make a call from a value for each parameter, as a generated method finds them in `locals()`."""
        arguments = values.copy()
        arguments.pop("self", None)
        if self.extra:
            arguments.update(arguments.pop(self.extra))
        return Call(self, target, arguments)


class Call(Struct, Generic[R], frozen=True):
    operation: Operation[..., R]
    target: str | None
    arguments: dict[str, Any]
    """A value for every parameter, by name, and then any other keywords that the operation collects."""

    def changed(self, **arguments: Any) -> "Call[R]":
        return Call(self.operation, self.target, self.arguments | arguments)

    def execute(self, through: object) -> R:
        """Run the operation's function, with a handle or, for a composite, a transport."""
        for name in self.operation.flags:  # Taking `dry_run=None` or "no" for its truth could destroy something.
            check_flag(self.arguments[name], name)
        if self.target is None:
            return self.operation.function(through, **self.arguments)
        return self.operation.function(through, self.target, **self.arguments)
