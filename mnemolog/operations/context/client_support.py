"""Operations that only the client calls. They have routes, but they are not methods of any public class."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Conflict
from mnemolog.domain.names import Address
from mnemolog.domain.prompts.material import Given, Material, Request, references_of
from mnemolog.domain.prompts.tokens import Counter
from mnemolog.domain.results import hit_of
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.artifacts import versions as artifacts
from mnemolog.operations.context import checks, prompt
from mnemolog.operations.context.prompt import reading_of
from mnemolog.operations.context.sections import gather
from mnemolog.operations.search import queries as search
from mnemolog.operations.search.retrieval import check_query


class Chosen(Struct, frozen=True):
    material: Material
    tokens: int
    receipt: str | None


@operation("client.scope", "inspect")
def scope(handle: Handle, /) -> Address:
    """Get the scope that the token has, once the query's names have narrowed it."""
    return handle.address


@operation("client.passage", "inspect")
def passage(handle: Handle, /, artifact: str, query: str) -> str:
    """Get the passage of an artifact that a search would show.

    Args:
        artifact: The artifact's id and version, joined by a dot.
        query: The text that was searched for.
    """
    return search.passage(handle, hit_of(artifacts.get(handle, artifact), 0, {}), check_query(query)).text


@operation("client.choose", "inspect")
def choose(handle: Handle, /, request: Request, given: Given) -> Chosen:
    """Choose what `context` would put in a prompt, without laying it out.

    Args:
        request: What to gather for the prompt, and its budget in tokens.
        given: The caller's own parts of the prompt. They are counted against the budget, and never stored.
    """
    return Chosen(*prompt.choose(handle, _checked(request), given, Counter()))


@operation("client.candidates", "inspect", action="context")
def candidates(handle: Handle, /, request: Request) -> Material:
    """Gather all that a prompt may draw on, for a client that counts tokens itself.

    Args:
        request: What to gather for the prompt, and its budget in tokens.
    """
    wanted = _checked(request)

    def query(access: Access) -> Reading[Material]:
        material = gather(handle, access, wanted)
        return reading_of(material, material.contents(), material.references(), wanted)

    return handle.read(query)[0]


@operation("client.cite", "inspect", action="context")
def cite(handle: Handle, /, request: Request, items: Sequence[str]) -> str | None:
    """Record a read receipt for those of the candidates that went into the prompt, and return its id.

    Args:
        request: The request that the candidates were gathered for.
        items: The references of the candidates that went in.

    Raises:
        Conflict: One of them is no longer a candidate, because memory has changed.
    """
    wanted, cited = _checked(request), dict.fromkeys(items)

    def query(access: Access) -> Reading[None]:
        found = gather(handle, access, wanted).contents()
        kept = [content for content in found if cited.keys() >= set(references_of(content))]
        if cited.keys() != {item for content in kept for item in references_of(content)}:
            raise Conflict("Memory changed while the prompt was being built. Build it again.")
        return reading_of(None, kept, cited, wanted)

    return handle.read(query)[1]


def _checked(request: Request) -> Request:
    fields = asdict(request)
    return checks.request(**fields | {name: OMITTED for name in ("session", "run") if fields[name] is None})
