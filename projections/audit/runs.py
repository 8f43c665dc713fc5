"""The audit tables of runs, steps and artifacts. Their numbers come from envelopes, and their texts from memory."""

from functools import cache

import duckdb

from mnemolog.domain.error_signatures import signature
from mnemolog.projections.audit import texts
from mnemolog.projections.runs.queries import Labels

TABLES = ("runs", "steps", "artifacts")
NAME_KINDS = ("artifact",)
_WHO = 'e.tenant, e.project, e."user", e.agent, e.actor'
# As in the runs view: a sum that leaves out one model call is unknown.
_KNOWN = """CASE WHEN NOT bool_or(
    live AND (kind = 'model' OR model IS NOT NULL OR coalesce(input_tokens, output_tokens) IS NOT NULL) AND {0} IS NULL
) THEN sum({0}) END AS {0}"""

_VIEWS = f"""
CREATE MACRO time_of(facts, recorded_at) AS coalesce(make_timestamp((facts ->> 'at')::BIGINT), recorded_at);

CREATE VIEW steps AS
SELECT e.position, e.cause AS run_id, run.name AS run, (e.facts ->> 'step')::BIGINT AS step,
    (e.facts ->> 'parent')::BIGINT AS parent, label.name, coalesce(e.facts ->> 'kind', 'step') AS kind, {_WHO},
    time_of(e.facts, e.recorded_at) AS started_at,
    CASE WHEN done.position IS NULL THEN 'unfinished' WHEN (done.facts ->> 'failed')::BOOLEAN THEN 'failed'
        ELSE 'completed' END AS status,
    1 + coalesce(again.retries, 0) AS attempts, coalesce((done.facts ->> 'live')::BOOLEAN, true) AS live,
    (done.facts ->> 'duration_micros')::BIGINT / 1000 AS duration_ms, label.model,
    (done.facts ->> 'input_tokens')::BIGINT AS input_tokens, (done.facts ->> 'output_tokens')::BIGINT AS output_tokens,
    (done.facts ->> 'cost')::DOUBLE AS cost, label.error, label.error_signature
FROM (FROM events WHERE type = 'step.started') e
LEFT JOIN (FROM envelopes WHERE type = 'step.finished') done
    ON done.stream = e.stream AND (done.facts ->> 'step') = (e.facts ->> 'step')
LEFT JOIN (
    SELECT stream, facts ->> 'step' AS step, count(*) AS retries FROM envelopes WHERE type = 'step.retried' GROUP BY ALL
) again ON again.stream = e.stream AND again.step = (e.facts ->> 'step')
LEFT JOIN raw.run_labels run ON run.id = e.cause
LEFT JOIN raw.step_labels label ON label.run = e.cause AND label.step = (e.facts ->> 'step')::BIGINT;

CREATE VIEW raw.standings AS
SELECT stream, coalesce(arg_max(facts, version) ->> 'status', 'running') AS status,
    max(time_of(facts, recorded_at)) FILTER (type = 'run.ended') AS ended_at,
    arg_max(facts, version) FILTER (type = 'run.outcome_set') AS judged
FROM envelopes WHERE type LIKE 'run.%' GROUP BY stream;

CREATE VIEW raw.totals AS
SELECT run_id, count(*) AS steps, count(*) FILTER (status = 'failed') AS failed_steps,
    {_KNOWN.format("input_tokens")}, {_KNOWN.format("output_tokens")}, {_KNOWN.format("cost")}
FROM steps GROUP BY run_id;

CREATE VIEW runs AS
SELECT e.position, e.stream AS id, label.name, {_WHO}, session.name AS session, e.facts ->> 'parent' AS parent_id,
    parent.name AS parent, (e.facts ->> 'cut') IS NOT NULL AS is_fork, from_json(label.tags, '["VARCHAR"]') AS tags,
    standing.status,
    CASE WHEN standing.judged IS NOT NULL THEN coalesce(standing.judged ->> 'outcome', 'success') END AS outcome,
    (standing.judged ->> 'score')::DOUBLE AS score, time_of(e.facts, e.recorded_at) AS started_at, standing.ended_at,
    coalesce(totals.steps, 0) AS steps, coalesce(totals.failed_steps, 0) AS failed_steps,
    totals.input_tokens, totals.output_tokens, totals.cost, label.error, label.error_signature
FROM (FROM events WHERE type = 'run.started') e
JOIN raw.standings standing ON standing.stream = e.stream
LEFT JOIN raw.totals totals ON totals.run_id = e.stream
LEFT JOIN raw.run_labels label ON label.id = e.stream
LEFT JOIN raw.run_labels parent ON parent.id = (e.facts ->> 'parent')
LEFT JOIN raw.names session ON session.id = (e.facts ->> 'session');

CREATE VIEW artifacts AS
SELECT e.position, e.recorded_at, e.stream AS id, named.name, e.version, {_WHO}, session.name AS session,
    e.cause AS run_id, run.name AS run, coalesce((e.facts ->> 'size')::BIGINT, 0) AS size_bytes,
    classification_of(e.type, e.facts) AS classification
FROM (FROM events WHERE type = 'artifact.registered') e
LEFT JOIN raw.names named ON named.id = e.stream
LEFT JOIN raw.names session ON session.id = (e.facts ->> 'session')
LEFT JOIN raw.run_labels run ON run.id = e.cause;
"""


def attach(db: duckdb.DuckDBPyConnection, labels: Labels) -> None:
    sign = cache(lambda error: None if error is None else signature(error))
    runs, steps = ([(*row, sign(row[-1])) for row in rows] for rows in (labels.runs, labels.steps))
    texts.load(db, "run_labels", ("id", "name", "tags", "error", "error_signature"), runs)
    texts.load(db, "step_labels", ("run", "step", "name", "model", "error", "error_signature"), steps)
    db.execute(_VIEWS)
