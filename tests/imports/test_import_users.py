"""No import publishes rows that name a user, and none gives one user's rows to another."""

import json
import sqlite3
from contextlib import closing

import msgspec
import pytest

import mnemolog
from mnemolog import Invalid
from mnemolog.cli import main
from mnemolog.domain.runs.run_data import RunData
from mnemolog.formats.runs import export_run, import_runs, replay_file
from mnemolog.formats.tandem import read_folder, write_folder


@pytest.fixture
def project(store):
    return store.memory(tenant="acme", project="support")


@pytest.fixture
def readers(store):
    """Who can read something with the word."""

    def find(word="CANARY"):
        users = ("ada", "ben", "7", "stranger")
        return [user for user in users if len(store.memory(tenant="acme", project="support", user=user).search(word))]

    return find


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (file := tmp_path / "export.data").write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    return save


def said(text="CANARY", **fields):
    return {"session": "s", "role": "user", "content": text, **fields}


@pytest.mark.parametrize(
    "fields",
    [
        {"user_id": "ada"},
        {"userId": "ada"},
        {" USER-ID ": "ada"},
        {"metadata": {"UserID": "ada"}},
        {"user_id": "ada", "metadata": {"user_id": "ada", "customer_id": "c1"}},
    ],
)
def test_a_user_id_names_the_user(project, readers, fields):
    assert project.import_messages([said(**fields)]).users == 1
    assert readers() == ["ada"]
    assert project.import_messages([said(**fields)]).duplicates == 1


def test_other_fields_that_may_name_a_user_must_be_decided(project, readers):
    for name in ("customer_id", "Owner", "username", "uid", "slackUserId", "account-id", "email", "created_by"):
        with pytest.raises(Invalid, match=f"'{name}'.*--user-field {name}"):
            project.import_messages([said(**{name: "ada"})])
    for metadata in ({"user": {"id": "ada"}}, {"reply_to": {"user_id": "ada"}}, {"user_ids": ["ada"]}):
        with pytest.raises(Invalid, match=r"--user-field metadata\."):
            project.import_messages([said(metadata=metadata)])
    assert readers() == []
    project.import_messages([said(customerId=7)], user_field="customer_id")
    project.import_messages([said(metadata={"user": {"id": "ada"}})], user_field="metadata.user.id")
    assert readers() == ["ada", "7"]
    project.import_messages([said(user_id="ada")], user_field="none")
    assert "stranger" in readers()


def test_a_field_may_name_a_user_by_its_words_or_by_its_object(project, readers):
    names = "requester_id user_pk user_hash userIdentifier from_user actor_id distinct_id phone_number"
    for name in (*names.split(), "ticketRequesterExternalID", "contact_email", "author.id"):
        with pytest.raises(Invalid, match=f"--user-field {name}"):
            project.import_messages([said(**{name: "ada"})])
    for fields in ({"author": {"id": "ada"}}, {"event": {"source": {"user_id": "ada"}}}):
        with pytest.raises(Invalid, match=r"--user-field (author\.id|event\.source\.user_id)"):
            project.import_messages([said(**fields)])
    assert readers() == []
    project.import_messages([said(data={"user_id": "ada"})])
    project.import_messages([said(author={"id": "ben"})], user_field="author.id")
    assert readers() == ["ada", "ben"]


def test_a_wrapped_row_of_another_user_is_refused(mem):
    with pytest.raises(Invalid, match="for user 'ben'"):
        mem.import_messages([said(data={"user_id": "ben"})])


def test_ordinary_fields_are_no_doubt(project):
    fields = {"user_agent": "curl", "message_id": "m", "user_message_id": "m", "user_tokens": 3, "is_user": "true"}
    objects = {"usage": {"user": 3}, "author": {"role": "user", "name": "web"}, "toolUseResult": {"user_id": "ada"}}
    wrapped = {"function_call": {"arguments": {"user_id": "ada"}}, "content": {"email": "a@example.com"}}
    assert project.import_messages([said(**fields, **objects, data=wrapped)]).users == 0


def test_fields_that_name_nobody_are_left_alone(project):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": {"user_id": "ada"}}}
    details = {"user_agent": "curl", "is_user": True, "owner": None, "client": "ios"}
    assert project.import_messages([said(tool_calls=[call], sender="human", metadata=details)]).users == 0


@pytest.mark.parametrize(
    ("rows", "options", "error"),
    [
        ([said(user_id="ada"), said()], {}, "Message 2.*--shared"),
        ([said(), said(user="ada")], {}, "Message 2.*--shared"),
        ([said(user_id="ada"), said(user_id="ada ")], {}, "white space"),
        ([said(owner=" ada")], {"user_field": "owner"}, "white space"),
        ([said(user_id=None)], {}, "'user_id' is empty"),
        ([said(user_id="ada"), said(user_id=" ")], {}, "'user_id' is empty"),
        ([said(user_id="ada", metadata={"user_id": "ben"})], {}, "different users"),
        ([said(user="Sam", user_id="ada"), said(user="Sam", user_id="ben")], {}, "differs between the rows"),
        ([said(user="Sam", metadata={"userId": n}) for n in (1, 2)], {}, "differs between the rows"),
        ([said(owner="ada")], {"user_field": "onwer"}, "'onwer' is missing"),
        ([said(owner=["ada"])], {"user_field": "owner"}, "as text"),
        ([said(owner="ada")], {"shared": True}, "--user-field owner"),
        ([said()], {"shared": "no"}, "True or False"),
    ],
)
def test_a_doubt_stores_nothing(project, readers, rows, options, error):
    with pytest.raises(Invalid, match=error):
        project.import_messages(rows, **options)
    assert readers() == []


def test_shared_gives_the_project_only_the_rows_that_name_nobody(project, readers):
    project.import_messages([said(user_id="ada"), said("NOTICE"), said("NOTICE", user_id=None)], shared=True)
    assert readers() == ["ada"] and "stranger" in readers("NOTICE")


def test_one_users_import_takes_nobody_elses_rows(mem, readers):
    with pytest.raises(Invalid, match="for user 'ben'"):
        mem.import_messages([said(user_id="ada"), said(user_id="ben")])
    with pytest.raises(Invalid, match="'customer_id' has several values"):
        mem.import_messages([said(customer_id=1), said(customer_id=2)])
    assert readers() == []
    mem.import_messages([said(customer_id=1), said(), said(user_id="ada")])
    assert readers() == ["ada"]


CHATGPT = {
    "id": "c",
    "mapping": {"n": {"parent": None, "message": {"author": {"role": "user"}, "content": {"parts": ["CANARY"]}}}},
}
CLAUDE_CODE = {"type": "user", "uuid": "u", "sessionId": "s", "message": {"content": "CANARY"}}
LETTA = {"name": "a", "agent_type": "x", "core_memory": [{"label": "human", "value": "CANARY"}]}
FILES = {
    "table": lambda key: f"session;{key};role;content\ns;ada;user;CANARY\n",
    "lines": lambda key: f"{json.dumps(said(**{key: 'ada'}))}\n" * 2,
    "conversation": lambda key: {"messages": [{"role": "user", "content": "CANARY"}], key: "ada"},
    "its metadata": lambda key: [{"metadata": {key: "ada"}, "messages": [{"role": "user", "content": "CANARY"}]}],
    "chatgpt": lambda key: [{**CHATGPT, key: "ada"}],
    "claude code": lambda key: {**CLAUDE_CODE, key: "ada"},
    "letta": lambda key: {**LETTA, "metadata": {key: "ada"}},
    "mem0": lambda key: [{"id": "m", "memory": "CANARY", key: "ada"}],
    "mem0's wrapper": lambda key: {"results": [{"id": "m", "memory": "CANARY"}], key: "ada"},
    "graphiti": lambda key: [{"uuid": "f", "fact": "CANARY", "attributes": {key: "ada"}}],
}


@pytest.mark.embedded
@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_gives_its_rows_to_their_user(project, readers, saved, kind):
    with pytest.raises(Invalid, match="customer_id"):
        mnemolog.import_memories(project, saved(FILES[kind]("customer_id")))
    assert readers() == []
    assert mnemolog.import_memories(project, saved(FILES[kind]("userId"))).without_user == 0
    assert mnemolog.import_memories(project, saved(FILES[kind]("owner")), user_field="owner").without_user == 0
    assert readers() == ["ada"]


@pytest.mark.embedded
def test_records_without_a_user_or_of_several_groups_are_not_published(project, readers, saved):
    mixed = [{"id": 1, "memory": "CANARY", "user_id": "ada"}, {"id": 2, "memory": "NOTICE", "agent_id": "bot"}]
    groups = [{"uuid": user, "fact": f"FACT{user}", "group_id": user} for user in ("ada", "ben")]
    for rows, error in ((mixed, "--shared"), (groups, "--user-field group_id")):
        with pytest.raises(Invalid, match=error):
            mnemolog.import_memories(project, saved(rows))
    assert readers("CANARY NOTICE FACTada") == []
    mnemolog.import_memories(project, saved(mixed), shared=True)
    mnemolog.import_memories(project, saved(groups), user_field="group_id")
    assert (readers(), readers("FACTben"), len(readers("NOTICE"))) == (["ada"], ["ben"], 4)


def test_a_table_whose_user_ids_are_all_empty_is_not_published(project, readers, saved):
    with pytest.raises(Invalid, match="line 2: the user is empty"):
        mnemolog.import_memories(project, saved("session,User ID,role,content\ns,,user,CANARY\n"))
    assert readers() == []


def test_a_langgraph_thread_goes_to_the_user_of_its_configuration(project, readers, tmp_path):
    checkpoint = msgspec.msgpack.encode({"channel_values": {"messages": [["user", "CANARY"]]}})
    with closing(sqlite3.connect(file := tmp_path / "threads.sqlite")) as db, db:
        columns = "thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata"
        db.execute(f"CREATE TABLE checkpoints ({columns})")
        db.execute(
            "INSERT INTO checkpoints VALUES ('t', '', '1', NULL, 'msgpack', ?, ?)", (checkpoint, b'{"user_id": 7}')
        )
    mnemolog.import_memories(project, file)
    assert readers() == ["7"]


def test_a_run_that_names_a_user_is_stored_only_for_that_user(project, mem, saved, tmp_path):
    messages = [{"role": "user", "content": "CANARY"}]
    for run in (
        {"messages": messages, "user": "ben"},
        {"messages": messages, "metadata": {"userId": "ben"}},
        {"traj": messages, "user_id": "ben"},
        {"trajectory": [], "history": messages, "user_id": "ben"},
        [{**messages[0], "user_id": "ben"}],
    ):
        for memory in (project, mem):
            with pytest.raises(Invalid, match=r"names user 'ben'.*--user-field none"):
                import_runs(memory, saved(run))
    with pytest.raises(Invalid, match="names user 'ben'"):
        project.runs.add_all([(RunData("r", metadata={"user_id": "ben"}), [])])
    assert list(mem.runs.list()) == []
    import_runs(mem, saved({"messages": messages, "user_id": "ada"}), "own")
    export_run(mem, "own", file := tmp_path / "own.jsonl")
    with pytest.raises(Invalid, match="names user 'ada'"):
        import_runs(project, file)
    assert import_runs(project, file, "published", user_field="none").added == ("published",)
    with replay_file(file) as (run, _):
        assert run.step("user", lambda: "live", kind="user") == "CANARY"


@pytest.mark.embedded
def test_a_tandem_folder_that_names_a_user_is_not_published(project, mem, tmp_path):
    mem.runs.add("r", [])
    folder = write_folder(mem, "r", tmp_path)
    state = folder / "run_state.json"
    state.write_text(json.dumps({**json.loads(state.read_text()), "user_id": "ada"}))
    with pytest.raises(Invalid, match="names user 'ada'"):
        read_folder(project, folder, "copy")
    assert read_folder(mem, folder, "copy") == "copy"


def test_the_command_names_its_option_and_never_takes_such_a_table_for_a_document(tmp_path, capsys):
    (file := tmp_path / "chats.txt").write_text("session,Customer ID,role,content\ns,ada,user,CANARY\ns,,user,NOTICE\n")
    command = ["import", str(file), "--store", str(tmp_path / "m"), "--embedder", "none"]
    assert main(command) == 1 and "--user-field" in capsys.readouterr().err
    assert main([*command, "--user-field", "customer_id"]) == 1 and "line 3" in capsys.readouterr().err
    assert main([*command, "--user-field", "customer_id", "--shared"]) == 0
    with mnemolog.open(tmp_path / "m", embedder=None) as store:
        assert [len(store.memory(user=user).search("CANARY NOTICE")) for user in ("ada", "ben")] == [2, 1]
