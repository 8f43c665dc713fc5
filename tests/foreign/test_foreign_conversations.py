import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.prompts.exchanges import exchanges_of
from mnemolog.formats.foreign.conversations import READERS

SAMPLES = Path(__file__).parent / "samples" / "conversations"
BY_NAME = {reader.name: reader for reader in READERS}
CASES = {
    "chatgpt.json": ("chatgpt", ["n1", "n2", "n3", "n4"]),
    "claude-code.jsonl": ("claude-code", ["u1", "u2", "u3", "u4"]),
    "codex.jsonl": ("codex", ["r-1:1", "r-1:2", "r-1:3", "r-1:4"]),
    "openhands.json": ("openhands", ["1", "2", "3", "4"]),
    "openhands-sdk.json": ("openhands", ["e1", "e2", "e3", "e4"]),
}
every_sample = pytest.mark.parametrize("sample", CASES)


def rows_of(reader, file):
    return (message.row for message in reader.read(file))


def detected(file):
    return [reader.name for reader in READERS if reader.detect(file)]


def text_of(sample):
    return (SAMPLES / sample).read_text(encoding="utf-8")


def read(name, tmp_path, *values):
    file = tmp_path / "input.json"
    file.write_text("\n".join(map(json.dumps, values)))
    return list(rows_of(BY_NAME[name], file))


@every_sample
def test_a_sample_is_imported_once_with_its_ids_times_and_tool_calls(mem, sample):
    (name, ids), file = CASES[sample], SAMPLES / sample
    assert detected(file) == [name]
    assert [mem.import_messages(rows_of(BY_NAME[name], file)).stored for _ in range(2)] == [4, 0]
    stored = mem.session(next(rows_of(BY_NAME[name], file))["session"]).messages()
    assert [message.metadata["source"] for message in stored] == [{"format": name, "id": id} for id in ids]
    assert [message.at for message in stored] == [datetime(2025, 3, 1, 9, 0, s, 250_000, UTC) for s in (1, 2, 3, 4)]
    for message, words in zip(stored, ["café's till", "cat till.conf", "port = 8443", "uses port 8443"], strict=True):
        assert words in message.text
    roles = [[chat["role"] for chat in exchange.chats] for exchange in exchanges_of(stored)]
    assert roles == [["user"], ["assistant", "tool"], ["assistant"]]


@every_sample
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, sample, encoding):
    reader, file = BY_NAME[CASES[sample][0]], tmp_path / "renamed.txt"
    file.write_text(text_of(sample), encoding=encoding, newline="\r\n")
    assert reader.detect(file)
    assert list(rows_of(reader, file)) == list(rows_of(reader, SAMPLES / sample))


@every_sample
def test_a_file_cut_short_names_its_line_and_stores_nothing(mem, tmp_path, sample):
    reader, file = BY_NAME[CASES[sample][0]], tmp_path / sample
    file.write_text(text_of(sample)[:-20], encoding="utf-8")
    with pytest.raises(Invalid, match=rf"{sample}, line \d+: the JSON is malformed"):
        mem.import_messages(rows_of(reader, file))
    assert not list(mem.sessions())


def damaged(value):
    """The value with each of its parts in turn replaced by one of another type."""
    yield from (None, 7, "x", [[]], {"a": {}})
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in damaged(value[key]))
    elif isinstance(value, list):
        yield from ([*value[:i], other, *value[i + 1 :]] for i, item in enumerate(value) for other in damaged(item))


@every_sample
def test_a_field_of_the_wrong_type_is_read_or_refused_with_its_place(tmp_path, sample):
    text, refusals = text_of(sample), []
    whole = json.loads(text) if sample.endswith(".json") else [json.loads(line) for line in text.splitlines()]
    for value in damaged(whole):
        try:
            read(CASES[sample][0], tmp_path, value)
        except Invalid as error:
            refusals.append(str(error))
    assert refusals
    assert all(refusal.startswith("input.json") for refusal in refusals)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "[1]",
        "session,role,content\ns,user,hi\n",
        '{"role": "user", "content": "hi", "type": "user", "uuid": "u", "sessionId": "s", "message": {}}',
        '[{"id": 1, "timestamp": "2025-01-01", "instructions": "", "messages": []}]',
        '[[{"role": "user", "content": "hi"}]]',
        '{"mapping": {"a": "b"}, "messages": []}',
        '[{"task_id": 1, "reward": 1, "traj": []}]',
        '{"trajectory": [{"action": "ls", "observation": ""}], "history": []}',
    ],
)
def test_plain_files_and_run_files_are_not_claimed(tmp_path, text):
    (tmp_path / "conversations.json").write_text(text)
    assert detected(tmp_path / "conversations.json") == []


def test_a_missing_file_or_a_folder_is_not_claimed(tmp_path):
    assert detected(tmp_path) == detected(tmp_path / "none") == []
    with pytest.raises(NotFound):
        READERS[0].read(tmp_path / "none")


def test_chatgpt_without_a_current_node_gives_the_newest_branch(tmp_path):
    (conversation,) = json.loads(text_of("chatgpt.json"))
    rows = read("chatgpt", tmp_path, conversation | {"current_node": None})
    assert [row["metadata"]["source"]["id"] for row in rows] == ["n1", "other"]


def test_a_chatgpt_tree_that_loops_is_refused(tmp_path):
    (conversation,) = json.loads(text_of("chatgpt.json"))
    conversation["mapping"]["root"]["parent"] = "n2"
    with pytest.raises(Invalid, match="conversation 1: node 'n2' is its own ancestor"):
        read("chatgpt", tmp_path, [conversation])


def test_claude_code_keeps_subagents_apart_and_injected_text_untrusted(tmp_path):
    line = {"type": "user", "uuid": "a", "sessionId": "s", "message": {"content": "hi"}}
    others = line | {"uuid": "b", "isMeta": True}, line | {"uuid": "c", "isSidechain": True, "agentId": "x"}
    rows = read("claude-code", tmp_path, line, line, *others)
    assert [(row["session"], row.get("trust")) for row in rows] == [
        ("s", None),
        ("s", "untrusted"),
        ("s/x", "inferred"),
    ]


def test_an_early_codex_file_has_bare_items(tmp_path):
    header = {"id": "r", "timestamp": "2025-05-01T10:00:00Z", "instructions": None}
    call = {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}}
    (row,) = read("codex", tmp_path, header, {"record_type": "state"}, call)
    assert row["tool_calls"][0]["function"] == {"name": "local_shell", "arguments": '{"command": ["ls"]}'}
    assert row["at"] == datetime(2025, 5, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize(("name", "kind"), [("claude-code", "user"), ("codex", "message")])
def test_a_message_of_an_unknown_type_is_refused_rather_than_dropped(tmp_path, name, kind):
    text = text_of(f"{name}.jsonl").replace(f'"type": "{kind}"', '"type": "other"', 1)
    with pytest.raises(Invalid, match=r"line \d: a message has the unknown type 'other'"):
        read(name, tmp_path, *map(json.loads, text.splitlines()))
