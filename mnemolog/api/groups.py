"""The public classes whose methods all come from the table of operations."""

from mnemolog.api.facade import Facade


class ArtifactsBase(Facade):
    """`mem.artifacts`: files that are streamed in and out, and versioned by name."""

    GROUP = "artifacts"


class BoardBase(Facade):
    """The notes and tasks that a run's agents share. Get one from `run.board` or `mem.runs.board(name)`."""

    GROUP = "board"


class ContractsBase(Facade):
    """`mem.contracts`: rules for how long what an agent writes is kept."""

    GROUP = "contracts"


class DocumentsBase(Facade):
    """`mem.documents`: texts that are kept under a name, as searchable chunks."""

    GROUP = "documents"


class EntriesBase(Facade):
    """`mem.entries`: JSON values under paths, as in a key-value store. Each is a record, and so has a history."""

    GROUP = "entries"


class EpisodesBase(Facade):
    """`mem.episodes`: what an agent tried, and how it went."""

    GROUP = "episodes"


class PatternsBase(Facade):
    """`mem.patterns`: what recurs in the episodes that a handle can see."""

    GROUP = "patterns"


class RefinementsBase(Facade):
    """`mem.refinements`: changes to an agent's instructions, kept only when a randomised trial shows that they help."""

    GROUP = "refinements"
