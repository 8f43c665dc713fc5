"""The speakers that a query names. Their names would swamp its vector: every turn of theirs begins with one."""

import re

import apsw

from mnemolog.projections.items import keywords, queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import MESSAGE
from mnemolog.projections.items.terms import query_terms

_NAME_LIKE = re.compile(r"\b(?!(?:What|When|Where|Which|Who|Why|How|Did|Does|Is|Are|Was)\b)[^\W\da-z_]\w+")
_MOST_NAMES = 6
_TURNS_LOOKED_AT = 3


def may_name_one(query: str) -> bool:
    return _NAME_LIKE.search(query) is not None


def addressed(db: apsw.Connection, gate: Gate, query: str) -> str:
    """Reword a query as it would be put to the speaker: "Where is Ada's car?" becomes "Where is your car?"."""
    reworded = query
    for word in list(dict.fromkeys(_NAME_LIKE.findall(query)))[:_MOST_NAMES]:
        leading = keywords.beginning_with(db, gate.partitions, query_terms(word)[:1])
        for item in queries.at_positions(db, gate.admit(db, leading, _TURNS_LOOKED_AT)):
            name = item.decoded().message.get("name") if item.kind == MESSAGE else None
            if isinstance(name, str) and word in name:
                mention = rf"\b(?:{re.escape(name)}|{re.escape(word)})(['\u2019]s)?\b"
                reworded = re.sub(mention, lambda match: "your" if match[1] else "you", reworded)
    return reworded if set(query_terms(reworded)) & set(query_terms(query)) else query
