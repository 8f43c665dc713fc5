"""Shapes that are still to be declared on their operations."""

from mnemolog.engine.shared_shapes import RETENTION_RULES
from mnemolog.operations.governance.policy import set_policy

set_policy.shapes = {"retention": RETENTION_RULES}
