"""The table of operations. The public methods, HTTP routes, client, MCP tools and command line all come from it."""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from mnemolog.domain.actions import Action, Sweep
from mnemolog.domain.governance.grants import Right
from mnemolog.engine.handle import Handle
from mnemolog.engine.operation import Effect, Operation
from mnemolog.engine.transport import Transport
from mnemolog.engine.wire import Shape

P = ParamSpec("P")
R = TypeVar("R")

OPERATIONS: dict[str, Operation[..., Any]] = {}
_OPERATOR_GROUPS = ("store", "audit")  # these span tenants and take no token, so they never get a route
_TARGETS = {"session": "session", "board": "run"}  # the parameter that says which of a group's objects is meant


def operation(
    name: str,
    effect: Effect,
    *,
    action: str | Action | None = None,
    rights: tuple[Right, ...] | None = None,
    sweep: Sweep = "overdue",
    also: str | None = None,
    step: str | None = None,
    identify: Callable[..., Any] | None = None,
    unrecorded: tuple[str, ...] = (),
    around: Callable[..., Any] | None = None,
    served: bool = True,
    shapes: Mapping[str, Shape] | None = None,
    always_commits: bool = False,
    destructive: bool = False,
) -> Callable[[Callable[Concatenate[Handle, P], R]], Operation[P, R]]:
    """Declare a function as an operation. It takes a `Handle`, and the rest of its signature is its schema.

    Args:
        name: The group and the method, such as "memory.remember". It also names the route and the recorded step.
        effect: How a run treats it. A `write` must take `idempotency_key`.
        action: What its read receipts and refusals call it, if that is not the method's name. Operations that share
            both a name and rights can share an `Action`.
        rights: What a grant must allow. By default its queries need "read", and its commands need "write".
        sweep: What automatic expiry must destroy before the call. The default suits all that reads through the gate.
        also: A second group whose class gets the same method. `scripts/generate` reads it.
        step: The name of its recorded step, where the first release used another.
        identify: Takes the arguments that differ from their defaults, as keywords, and returns what a run records of
            them. By default a run records them all.
        unrecorded: The parameters that a run leaves out when it records them all.
        around: Work on the caller's side that must stay outside the step. It takes the transport, the call, and a
            function that goes on with the call, to which it can pass changed arguments as keywords.
        served: False if it has no plain JSON route, because it takes a function or a stream, or relies on its
            caller for the gate. It then works through `connect()` only if the client has a sender for it.
        shapes: How each argument travels over HTTP, for those whose annotations don't say.
        always_commits: True if it never returns without calling `handle.write`. That checks the grant, so the server
            can skip its own check of the token, which saves a read.
        destructive: True if it replaces or retracts what is stored. A model's tool says so, and its host may then ask
            a person first.
    """
    own = action if isinstance(action, Action) else Action(action or name.partition(".")[2], rights, sweep)
    served = served and name.partition(".")[0] not in _OPERATOR_GROUPS
    return lambda function: _entered(
        Operation(
            function,
            name,
            effect,
            own,
            step=step or name,
            identify=identify,
            unrecorded=unrecorded,
            around=around,
            served=served,
            shapes=shapes or {},
            always_commits=always_commits,
            destructive=destructive,
        )
    )


def composite(
    name: str, *, served: bool = False
) -> Callable[[Callable[Concatenate[Transport, P], R]], Operation[P, R]]:
    """Declare a function that runs on the caller's side, and passes calls of other operations to the pipeline.

    It takes a `Transport`. With `served`, it also gets a route, for HTTP clients that don't run this library.
    """
    return lambda function: _entered(Operation(function, name, None, Action(name), served=served))


def _entered(entry: Operation[P, R]) -> Operation[P, R]:
    if fault := _fault_in(entry):
        raise TypeError(f"The operation {entry.name} {fault}.")
    OPERATIONS[entry.name] = entry
    return entry


def _fault_in(entry: Operation[P, R]) -> str | None:
    """Find a mistake that would otherwise show only in a replay, or only through one transport."""
    takes_key = "idempotency_key" in entry.parameters
    if entry.name in OPERATIONS:
        return "is declared twice"
    if entry.effect not in (*get_args(Effect), None):
        return f"has the unknown effect {entry.effect!r}"
    if entry.effect == "write" and not takes_key:
        return "is a write, so it must take idempotency_key. A resumed run relies on that"
    if entry.effect in ("read", "inspect") and takes_key and entry.group not in (*_OPERATOR_GROUPS, "worker"):
        return 'takes idempotency_key, so it writes. Declare it a "write", or a replay would carry it out'
    if entry.target != _TARGETS.get(entry.group):
        return f"must take {' and '.join(filter(None, ['the handle', _TARGETS.get(entry.group)]))} before the /"
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in entry.parameters.values()):
        return "takes *args, which has no name to be sent or recorded under"
    return None
