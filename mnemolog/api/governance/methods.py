"""All that `Store` and `Memory` have in common."""

from mnemolog.api.governance.erasure import ErasureMethods
from mnemolog.api.governance.finding import FindMethods
from mnemolog.api.governance.governance_receipts import GovernanceReceiptMethods
from mnemolog.api.governance.grants import GrantMethods
from mnemolog.api.governance.holds import HoldMethods
from mnemolog.api.governance.policy import PolicyMethods
from mnemolog.api.governance.retention import RetentionMethods
from mnemolog.api.governance.review import ReviewMethods
from mnemolog.api.seals.evidence import EvidenceMethods


class Governance(
    GrantMethods,
    PolicyMethods,
    ErasureMethods,
    FindMethods,
    ReviewMethods,
    HoldMethods,
    RetentionMethods,
    EvidenceMethods,
    GovernanceReceiptMethods,
):
    """On a store, each call names its tenant. On a handle, it is the handle's, and its grant must have the right."""
