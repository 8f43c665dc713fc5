"""Runs that used Agno's database."""

from agno.db.base import SessionType
from agno.run.agent import RunOutput
from agno.session import AgentSession

from mnemolog.integrations.agno import Db


def db_of(store, mem):
    return Db(store, project=mem.transport.address.project)


def prepare(store, mem):
    db = db_of(store, mem)
    db.upsert_session(AgentSession("chat", user_id="ada", session_data={"session_state": {"pet": "qzquokka"}}))
    for name in "abc":
        db.upsert_run(RunOutput(run_id=name, agent_id="helper", content=f"answer {name}"), "chat", "ada")


def runs(db):
    return [run.run_id for run in db.get_runs("chat")]


def read_session(store, mem):
    db = db_of(store, mem)
    return [db.get_session("chat").session_data, db.get_session("other", user_id="ada")]


def delete_runs(store, mem):
    db = db_of(store, mem)
    return [db.delete_run("b"), runs(db), db.delete_run("a"), runs(db)]


def delete_session(store, mem):
    db = db_of(store, mem)
    return [db.delete_session("chat"), db.get_session("chat")]


def rename_session(store, mem):
    return db_of(store, mem).rename_session("chat", SessionType.AGENT, "Pets").session_data


def save_session(store, mem):
    session = AgentSession("new", user_id="ada", created_at=1, updated_at=2)
    return db_of(store, mem).upsert_sessions([session], preserve_updated_at=True)[0].session_id


RUNS = [read_session, delete_runs, delete_session, rename_session, save_session]
