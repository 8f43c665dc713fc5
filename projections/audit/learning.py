"""The audit tables of learning. Their numbers come from envelopes, so they outlive pruning. Texts are in memory."""

import apsw
import duckdb

from mnemolog.projections.audit import texts

Labels = dict[str, list[str | None]]  # the texts that have not been erased, by id
TABLES = ("episodes", "evaluations", "patterns", "trials")
_TEXTS = ("task_type", "domain", "role", "failure", "kind", "signature")
_WHO = 'e.tenant, e.project, e."user", e.agent, e.actor'
_RECORDS = f"""
SELECT stream, {", ".join(f"CAST(CAST(body AS TEXT) ->> '$.metadata.{name}' AS TEXT)" for name in _TEXTS)}
FROM items WHERE kind = 'record' AND form IN ('episode', 'pattern', 'instruction') AND body IS NOT NULL
ORDER BY position"""


def _tally(name: str, prefix: str) -> str:
    columns = []
    for arm in ("given", "withheld"):
        count, score = (f"(last.facts ->> '$.standing.{name}.{field}')" for field in (arm, f"{arm}_score"))
        columns.append(f"coalesce({count}::BIGINT, 0) AS {prefix}{arm}")
        columns.append(f"coalesce({score}::DOUBLE, 0) / {count}::BIGINT AS {prefix}{arm}_rate")
    return ", ".join(columns)


# An envelope leaves out a field that has its default, and a pattern's totals are a list.
_VIEWS = f"""
CREATE VIEW raw.removals AS
SELECT gone.item, arg_min(started.facts ->> 'selector', gone.position) AS selector
FROM (
    SELECT position, stream, unnest(from_json(facts::JSON -> 'items', '["VARCHAR"]')) AS item
    FROM envelopes WHERE type = 'erasure.purged'
) gone JOIN (FROM envelopes WHERE type = 'erasure.started') started USING (stream) GROUP BY gone.item;

CREATE VIEW evaluations AS
SELECT e.position, e.recorded_at, e.stream AS id, e.facts ->> 'episode' AS episode_id, {_WHO},
    e.facts ->> 'by' AS evaluator, coalesce(e.facts ->> 'outcome', 'unknown') AS outcome,
    (e.facts ->> 'score')::DOUBLE AS score, label.failure
FROM (FROM events WHERE type = 'episode.evaluated') e LEFT JOIN raw.learning_labels label ON label.id = e.stream;

CREATE VIEW episodes AS
SELECT e.position, e.stream AS id, {_WHO}, e.cause AS run_id,
    coalesce(make_timestamp((e.facts ->> 'valid_from')::BIGINT), e.recorded_at) AS happened_at,
    label.task_type, label.domain, label.role, coalesce(e.facts ->> 'outcome', 'unknown') AS first_outcome,
    coalesce(judged.outcome, first_outcome) AS outcome, judged.score, coalesce(judged.evaluations, 0) AS evaluations,
    CASE WHEN coalesce(judged.outcome, first_outcome) IN ('failure', 'partial')
        THEN coalesce(judged.failure, label.failure) END AS failure,
    (e.facts ->> 'input_tokens')::BIGINT AS input_tokens, (e.facts ->> 'output_tokens')::BIGINT AS output_tokens,
    (e.facts ->> 'latency_micros')::BIGINT / 1000 AS latency_ms, (e.facts ->> 'cost')::DOUBLE AS cost,
    removal.selector AS removed_by
FROM (FROM events WHERE type = 'episode.recorded') e
LEFT JOIN (
    SELECT episode_id, count(*) AS evaluations, arg_max(outcome, position) AS outcome,
        arg_max_null(score, position) AS score, arg_max(failure, position) AS failure
    FROM evaluations GROUP BY episode_id
) judged ON judged.episode_id = e.stream
LEFT JOIN raw.learning_labels label ON label.id = e.stream
LEFT JOIN raw.removals removal ON removal.item = e.stream;

CREATE VIEW patterns AS
SELECT e.position, e.facts ->> 'pattern' AS id, {_WHO}, e.recorded_at AS found_at, last.recorded_at AS counted_at,
    label.kind, label.signature, label.task_type, label.domain,
    coalesce((last.facts ->> '$.totals[0]')::BIGINT, 0) AS support,
    coalesce((last.facts ->> '$.totals[1]')::BIGINT, 0) AS episodes,
    coalesce((last.facts ->> '$.totals[3]')::BIGINT, 0) / nullif((last.facts ->> '$.totals[4]')::BIGINT, 0)
        AS failure_rate,
    (last.facts ->> 'base_rate')::DOUBLE AS base_rate, coalesce((last.facts ->> 'shared')::BOOLEAN, false) AS shared,
    coalesce((last.facts ->> 'stands')::BOOLEAN, true) AS stands, removal.selector AS removed_by
FROM (FROM events WHERE type = 'pattern.counted' AND version = 1) e
JOIN (
    SELECT stream, arg_max(facts, version) AS facts, max(recorded_at) AS recorded_at
    FROM envelopes WHERE type = 'pattern.counted' GROUP BY stream
) last ON last.stream = e.stream
LEFT JOIN raw.learning_labels label ON label.id = (e.facts ->> 'pattern')
LEFT JOIN raw.removals removal ON removal.item = (e.facts ->> 'pattern');

CREATE VIEW trials AS
SELECT e.position, e.facts ->> 'refinement' AS id, {_WHO}, e.facts ->> 'pattern' AS pattern_id,
    label.task_type, label.domain, e.recorded_at AS proposed_at, last.decided_at,
    coalesce(last.facts ->> '$.standing.status', 'on_trial') AS status,
    coalesce((last.facts ->> '$.standing.tested')::BOOLEAN, false) AS tested,
    {_tally("trial", "")}, {_tally("watch", "watch_")}, removal.selector AS removed_by
FROM (FROM events WHERE type = 'refinement.proposed') e
JOIN (
    SELECT stream, arg_max(facts, version) AS facts, max(recorded_at) FILTER (type = 'refinement.decided') AS decided_at
    FROM envelopes WHERE type LIKE 'refinement.%' GROUP BY stream
) last ON last.stream = e.stream
LEFT JOIN raw.learning_labels label ON label.id = (e.facts ->> 'refinement')
LEFT JOIN raw.removals removal ON removal.item = (e.facts ->> 'refinement');
"""


def labels(db: apsw.Connection) -> Labels:
    """Read the texts from the items view. A record's newest version gives its labels."""
    rows = {stream: own for stream, *own in db.execute(_RECORDS)}
    for stream, failure in db.execute("SELECT stream, failure FROM evaluations WHERE failure IS NOT NULL"):
        rows[stream] = [failure if name == "failure" else None for name in _TEXTS]
    return rows


def attach(db: duckdb.DuckDBPyConnection, found: Labels) -> None:
    texts.load(db, "learning_labels", ("id", *_TEXTS), [(stream, *own) for stream, own in found.items()])
    db.execute(_VIEWS)
