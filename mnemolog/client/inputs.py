"""Shapes that are still to be declared on their operations."""

from typing import Any

from mnemolog.engine import wire
from mnemolog.engine.runs import values
from mnemolog.engine.shared_shapes import RETENTION_RULES
from mnemolog.operations.governance.policy import set_policy
from mnemolog.operations.runs.decisions import approve
from mnemolog.operations.runs.info import StepDetail, StepInfo
from mnemolog.operations.runs.whole_run import checked_text


def _encoded(tree: Any) -> values.Encoded | None:
    checked_text(tree, "result")
    return None if tree is None else values.Encoded(tree)


set_policy.shapes = {"retention": RETENTION_RULES}
approve.shapes = {"result": wire.Shape(Any, lambda value: values.encoder("result").tree(value), _encoded)}
wire.IDS[StepInfo] = wire.IDS[StepDetail] = lambda step: step.number
