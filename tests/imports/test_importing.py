import json
from datetime import UTC, datetime, timedelta

import pytest

from mnemolog import Conflict, Invalid
from mnemolog.formats.messages import import_file
from mnemolog.operations.sessions import message_import

START = datetime(2024, 1, 1, tzinfo=UTC)


class Interrupted(Exception):
    pass


@pytest.fixture(params=["timed", "untimed"])
def rows(request):
    """A message for each letter. Equal letters are identical lines."""

    def make(letters, session="s"):
        plain = [{"session": session, "role": "user", "content": letter} for letter in letters]
        timed = [row | {"at": START + timedelta(minutes=ord(row["content"]))} for row in plain]
        return timed if request.param == "timed" else plain

    return make


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(message_import, "_BATCH_MESSAGES", 2)


def said(mem, session="s"):
    return "".join(message.content for message in mem.session(session).messages())


def saved(file, rows):
    file.write_text("".join(json.dumps(row, default=datetime.isoformat) + "\n" for row in rows))
    return file


def test_identical_lines_both_stay_and_a_second_import_adds_nothing(store, mem, rows, tmp_path):
    first = import_file(mem, saved(tmp_path / "a.jsonl", rows("aab")))
    position = store.status().position
    second = import_file(mem, saved(tmp_path / "renamed.jsonl", rows("aab")))
    assert store.status().position == position
    assert (first.stored, first.duplicates, second.stored, second.duplicates, second.id) == (3, 0, 0, 3, None)
    assert said(mem) == "aab"


def test_a_grown_file_adds_only_its_new_lines(mem, rows, tmp_path):
    file = tmp_path / "chat.jsonl"
    stored = [import_file(mem, saved(file, rows(text))).stored for text in ("ab", "abbc", "abbc", "ab", "abbca")]
    assert (stored, said(mem)) == ([2, 2, 0, 0, 1], "abbca")


def test_a_second_file_continues_a_session_around_live_messages(mem, rows):
    mem.import_messages(rows("ab"))
    mem.session("s").append("user", "-")
    assert [mem.import_messages(rows(text)).stored for text in ("cd", "ab", "cd")] == [2, 0, 0]
    assert said(mem) == "ab-cd"


def test_the_same_messages_in_another_format_are_duplicates(mem, tmp_path):
    import_file(mem, saved(tmp_path / "a.jsonl", [{"content": "hi", "role": "user", "session": "s"}]))
    (tmp_path / "a.csv").write_text("session,role,content\ns,user,hi\n")
    assert import_file(mem, tmp_path / "a.csv").duplicates == mem.count() == 1


@pytest.mark.parametrize("bad", ['{"session": "s"', '{"session":"s","role":"user","content":"","classification":"x"}'])
def test_a_bad_last_line_is_named_and_nothing_is_imported(store, mem, tmp_path, small_batches, bad):
    file = saved(tmp_path / "chat.jsonl", [{"session": "s", "role": "user", "content": "hi"}] * 5)
    file.write_text(f"{file.read_text()}{bad}\n")
    position = store.status().position
    with pytest.raises(Invalid, match=r"chat\.jsonl.*line 6"):
        import_file(mem, file)
    assert store.status().position == position


def test_a_message_that_cannot_be_placed_is_named_by_its_number(mem):
    good = {"session": "s", "role": "user", "content": "hi"}
    for bad in ({"role": "user"}, good | {"user": None}, good | {"user": "bo"}, good | {"session": ""}, "text"):
        with pytest.raises(Invalid, match=r"Message 2: .*Nothing was imported"):
            mem.import_messages([good, bad])
    assert mem.count() == 0


def test_import_messages_takes_only_a_list_of_messages(mem):
    for given in (None, "chat.jsonl", {"session": "s", "role": "user", "content": "hi"}):
        with pytest.raises(Invalid, match="list of messages"):
            mem.import_messages(given)


def test_an_import_interrupted_again_and_again_resumes(store, mem, rows, small_batches):
    def interrupt(stage, done, total):
        raise Interrupted

    lines = [row for pair in zip(rows("aaab"), rows("xyxy", "t"), strict=True) for row in pair]
    for count in (2, 4):
        with pytest.raises(Interrupted):
            mem.import_messages(lines, progress=interrupt)
        assert mem.count() == count
    result = mem.import_messages(lines)
    assert (result.stored, result.duplicates, said(mem), said(mem, "t")) == (4, 4, "aaab", "xyxy")
    assert mem.import_messages(lines).stored == 0
    assert store.verify().ok


def test_two_imports_of_one_file_at_once_store_it_once(mem, rows, small_batches):
    with pytest.raises(Conflict, match="Another import"):
        mem.import_messages(rows("abcd"), progress=lambda *_: mem.import_messages(rows("abcd")))
    assert said(mem) == "abcd"


def test_new_lines_for_an_ended_session_stop_the_whole_import(mem, rows, small_batches):
    mem.import_messages(rows("a"))
    mem.session("s").end()
    assert mem.import_messages(rows("a")).duplicates == 1
    with pytest.raises(Conflict, match="ended"):
        mem.import_messages(rows("xyz", "t") + rows("ab"))
    assert mem.count() == 1


def test_lines_go_to_their_users_and_the_importer_stays_the_actor(store):
    line = {"session": "s", "role": "user", "content": "hi"}
    result = store.memory(actor="loader").import_messages(iter([line | {"user": "ada"}, line | {"user": "bo"}]))
    assert (result.stored, result.sessions, result.users) == (2, 2, 2)
    (message,) = store.memory(user="bo").session("s").messages()
    assert (message.user, message.actor, message.to_dict()) == ("bo", "loader", {"role": "user", "content": "hi"})
    assert store.memory().count() == 0


def test_awkward_numbers_keys_and_times_survive_an_import(store, mem, tmp_path):
    metadata, when = {"float": 1.0, "big": 2**63, "ключ": "値"}, START.replace(microsecond=456789)
    line = {"session": "s", "role": "user", "content": "a\x00b", "at": when, "metadata": metadata}
    import_file(mem, saved(tmp_path / "a.jsonl", [line]))
    (message,) = mem.session("s").messages()
    assert (message.content, message.at, repr(message.metadata)) == ("a\x00b", when, repr(metadata))
    assert store.verify().ok
