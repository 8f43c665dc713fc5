"""The audit tables: SQL views in a private, in-memory DuckDB. Names are joined to envelopes here and nowhere else."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.labels import Labelled
from mnemolog.projections.audit import governance, learning, runs, texts
from mnemolog.projections.runs.queries import Labels

NAME_KINDS = ("tenant", "project", "person", "member", "agent", "purpose", "session")
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # spilling would write names where erasure can't reach
}
_WHO = 'e.tenant, e.project, e."user", e.agent, e.actor, e.grant_id'
_LABELLED = ", ".join(f"'{facts.TYPE}'" for facts in EVENT_TYPES if issubclass(facts, Labelled))

_MACROS = f"""
CREATE MACRO item_of(type, stream, version) AS
    CASE WHEN split_part(type, '.', 1) IN ('message', 'step', 'checkpoint') THEN stream || '.' || version
        ELSE stream END;
CREATE MACRO classification_of(type, facts) AS
    CASE WHEN type IN ({_LABELLED}) OR type LIKE 'record.%' THEN coalesce(facts ->> 'classification', 'internal')
         WHEN type = 'items.read' THEN coalesce(facts ->> 'classification', 'public') END;
"""

_VIEWS = f"""
CREATE TABLE raw.places AS
SELECT n.id, CASE n.kind WHEN 'project' THEN n.name ELSE project.name END AS project, person.name AS "user",
    CASE n.kind WHEN 'agent' THEN n.name END AS agent
FROM raw.names n
LEFT JOIN raw.names project ON project.id = n.parent AND n.kind <> 'project'
LEFT JOIN raw.names person ON person.id = n.name AND n.kind = 'member'
WHERE n.kind IN ('project', 'member', 'agent');
-- A fork's id is the partition of its private writes, which belong to whoever the fork does.
CREATE VIEW raw.partitions AS
SELECT * FROM raw.places UNION ALL
SELECT e.stream, p.project, p."user", p.agent FROM envelopes e JOIN raw.places p ON p.id = e.partition
WHERE e.type = 'run.started';

CREATE VIEW events AS
SELECT e.position, e.recorded_at, e.type, tenant.name AS tenant, p.project, p."user",
    coalesce(p.agent, agent.name) AS agent, actor.name AS actor, nullif(e."grant", '') AS grant_id,
    nullif(e.cause, '') AS cause, e.stream, e.version, e.subjects AS subject_ids, e.sources, e.facts::JSON AS facts,
    nullif(e.tenant, '') AS tenant_id, nullif(e.partition, '') AS partition_id, nullif(e.actor, '') AS actor_id
FROM envelopes e
LEFT JOIN raw.names tenant ON tenant.id = e.tenant
LEFT JOIN raw.partitions p ON p.id = e.partition
LEFT JOIN raw.names agent ON agent.id = (e.facts ->> 'agent')
LEFT JOIN raw.names actor ON actor.id = e.actor;

CREATE VIEW names AS SELECT id, kind, name FROM raw.names WHERE kind NOT IN ('member', 'artifact');

CREATE VIEW writes AS
SELECT e.position, e.recorded_at, e.type, {_WHO}, session.name AS session,
    CASE WHEN e.type = 'message.popped' THEN e.stream || '.' || (e.facts ->> 'popped')
         WHEN e.type NOT LIKE 'session.%' THEN item_of(e.type, e.stream, e.version) END AS item,
    e.version, classification_of(e.type, e.facts) AS classification,
    e.sources, e.subject_ids, e.cause, e.facts ->> 'receipt' AS receipt
FROM events e LEFT JOIN raw.names session ON session.id = coalesce(e.facts ->> 'session', e.stream)
WHERE e.type LIKE 'message.%' OR e.type LIKE 'record.%'
    OR e.type IN ('episode.recorded', 'session.cleared', 'session.ended');

CREATE VIEW loosenings AS
SELECT e.position, e.recorded_at, e.type, {_WHO}, e.cause, item_of(e.type, e.stream, e.version) AS item, e.version,
    classification_of(e.type, e.facts) AS classification,
    e.facts ->> '$.loosened.classification' AS inherited_classification,
    coalesce(json_extract_string(e.facts, '$.loosened.purposes[*]'), []) AS inherited_purpose_ids,
    coalesce(json_extract_string(e.facts, '$.loosened.subjects[*]'), []) AS dropped_subject_ids,
    make_timestamp((e.facts ->> '$.loosened.expires_at')::BIGINT) AS inherited_expiry
FROM events e WHERE (e.facts ->> 'loosened') IS NOT NULL;

CREATE VIEW raw.receipts AS
SELECT e.position, e.recorded_at, e.stream AS receipt, e.facts ->> 'operation' AS operation, {_WHO},
    purpose.name AS purpose, coalesce((e.facts ->> 'all_users')::BOOLEAN, false) AS all_users,
    classification_of(e.type, e.facts) AS classification, e.cause, e.tenant_id, e.actor_id,
    flatten(list_transform(from_json(coalesce(e.facts -> 'spans', '[]'), '[["VARCHAR"]]'), lambda span:
        list_transform(generate_series(span[2]::BIGINT, span[3]::BIGINT), lambda v: {{stream: span[1], version: v}})
    )) AS versions
FROM events e LEFT JOIN raw.names purpose ON purpose.id = (e.facts ->> 'purpose')
WHERE e.type = 'items.read';

CREATE VIEW reads AS SELECT * EXCLUDE (versions, tenant_id), len(versions) AS items FROM raw.receipts;

CREATE VIEW read_items AS
SELECT r.position, r.recorded_at, r.receipt, r.operation, r.tenant, r.project, r."user", r.actor, r.grant_id, r.purpose,
    r.cause, r.rank, item_of(i.type, i.stream, i.version) AS item, i.version,
    CASE i.type WHEN 'items.read' THEN 'receipt' ELSE split_part(i.type, '.', 1) END AS kind,
    i."user" AS owner, classification_of(i.type, i.facts) AS classification
FROM (SELECT *, unnest(versions) AS one, generate_subscripts(versions, 1) AS rank FROM raw.receipts) r
JOIN events i ON i.stream = r.one.stream AND i.version = r.one.version;

CREATE VIEW refusals AS
SELECT e.position, e.recorded_at, e.facts ->> 'operation' AS operation, e.facts ->> 'reason' AS reason, {_WHO},
    purpose.name AS purpose, item_of(i.type, i.stream, i.version) AS item,
    e.facts ->> 'classification' AS classification
FROM events e LEFT JOIN raw.names purpose ON purpose.id = (e.facts ->> 'purpose')
LEFT JOIN envelopes i ON i.stream || '.' || i.version = (e.facts ->> 'item')
WHERE e.type = 'access.refused';

CREATE VIEW imports AS
SELECT e.position, e.recorded_at, e.stream AS id, {_WHO}, (e.facts ->> 'lines')::BIGINT AS lines,
    (e.facts ->> 'duplicates')::BIGINT AS duplicates, (done.facts ->> 'stored')::BIGINT AS stored,
    done.recorded_at AS finished_at
FROM events e LEFT JOIN envelopes done ON done.stream = e.stream AND done.type = 'import.finished'
WHERE e.type = 'import.started';
"""
_OWN_TABLES = ("events", "writes", "loosenings", "reads", "read_items", "refusals", "imports")
TABLES = (*_OWN_TABLES, *governance.TABLES, *runs.TABLES, *learning.TABLES, "names")


def connect(
    segments: Sequence[Path],
    tail: Any,
    names: Sequence[tuple[str, str, str, str]],
    labels: Labels | None,
    *,
    confined: bool,
    learnt: learning.Labels | None = None,
) -> duckdb.DuckDBPyConnection:
    """Open a connection with the audit tables. It locks nothing, and sees one unchanging state of the log.

    Without `labels` it has no tables of runs, steps or artifacts, and without `learnt` it has none of learning.
    A `confined` connection can open no file but the segments. Otherwise even a SELECT could read the log's content.
    """
    db = envelopes(segments, tail)
    texts.load(db, "names", ("parent", "kind", "name", "id"), names)
    db.execute(_VIEWS + governance.VIEWS)
    if labels is not None:
        runs.attach(db, labels)
    if learnt is not None:
        learning.attach(db, learnt)
    if confined:
        if segments:
            db.execute("SET allowed_paths = ?", [[*_literal(segments), *map(str, segments)]])
        db.execute("SET enable_external_access = false")
    return db


def envelopes(segments: Sequence[Path], tail: Any) -> duckdb.DuckDBPyConnection:
    """Open a connection with only the `envelopes` view, which holds ids. It is quick, since it loads no names."""
    db = duckdb.connect(config=_CONFIG)
    db.execute("SET TimeZone = 'UTC'")
    with suppress(duckdb.InvalidInputException):  # in Jupyter without ipywidgets, where there is no bar to turn off
        db.execute("SET enable_progress_bar = false")
    db.register("envelope_tail", tail)
    source = "SELECT * FROM envelope_tail"
    if segments:
        db.read_parquet(_literal(segments), hive_partitioning=False).create_view("envelope_segments")
        source = f"SELECT * FROM envelope_segments UNION ALL {source}"
    db.execute(f"CREATE VIEW envelopes AS {source}; {_MACROS}")
    return db


def _literal(paths: Sequence[Path]) -> list[str]:
    """Escape the paths, since DuckDB would take brackets and stars in a folder's name for a pattern."""
    return ["".join(f"[{c}]" if c in "[*?" else c for c in str(path)) for path in paths]
