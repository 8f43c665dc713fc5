import codecs
import csv
import gzip
import os
import random
import tracemalloc

import pytest

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded, NotFound
from mnemolog.formats import source
from mnemolog.formats.messages import MessageFile
from mnemolog.formats.source import Source

ROW = '{"session": "s", "role": "user", "content": "%s"}'
LAYOUTS = {  # the start, a row, what separates rows, the end
    "lines": ("", ROW, "\n", "\n"),
    "array": ("[", ROW, ",", "]"),
    "conversation": ('{"messages": [', ROW, ",", '], "user": "ada"}'),
    "csv": ("session,role,content\n", 's,user,"%s"', "\n", "\n"),
}


@pytest.fixture(params=LAYOUTS)
def text_of(request):
    start, row, between, end = LAYOUTS[request.param]
    return lambda *contents: start + between.join(row % content for content in contents) + end


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_the_encoding_is_found(read, text_of, encoding):
    rows = read(text_of("plain", "Café „groß“ 5 €").encode(encoding))
    assert [row["content"] for row in rows] == ["plain", "Café „groß“ 5 €"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["BMW is in München", "Café\n\x1a", "\x1b[32mCafé\x1b[0m", "<meta charset=utf-8>é", "a" * 65_535 + "œ and more"],
    ids=["starts like a bitmap", "Ctrl-Z", "colour codes", "names a charset", "a block ends inside the character"],
)
def test_what_a_text_says_does_not_change_its_encoding(tmp_path, text, encoding):
    (tmp_path / "a.md").write_bytes(text.encode(encoding))
    assert Source(tmp_path / "a.md").text() == text


def test_a_byte_order_mark_overrides_the_named_encoding(read):
    assert read((ROW % "é").encode("utf-16"), encoding="cp1251")[0]["content"] == "é"


def test_utf8_that_follows_windows_1252_is_refused(read):
    with pytest.raises(Invalid, match=r"line 2: .*mixes encodings"):
        read((ROW % "é" + "\n").encode("cp1252") + (ROW % "é").encode())


def test_the_first_accent_may_come_late(read, text_of):
    assert read(text_of("a" * source.BLOCK_BYTES, "é").encode("cp1252"))[1]["content"] == "é"


@pytest.mark.parametrize(("content", "encoding"), [("Привет", "cp1251"), ("我们明天讨论", "gbk")])
def test_another_script_is_not_read_as_western(read, text_of, content, encoding):
    data = text_of(content).encode(encoding)
    with pytest.raises(Invalid, match="--encoding"):
        read(data)
    assert read(data, encoding=encoding)[0]["content"] == content


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_damaged_utf8_is_named_by_line(read, mark):
    with pytest.raises(Invalid, match=r"line 2: .*--encoding"):
        read(mark + (ROW % "é" + "\n").encode() + (ROW % "é").encode("cp1252"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *((empty, "holds no messages") for empty in ("", "\ufeff\n", "[]", '{"messages": []}', "role,content\n")),
        ("Dear diary", "neither JSON nor a table"),
        (random.Random(1).randbytes(2000), "binary data"),
        (bytes(2000), "binary data"),
        (gzip.compress(b"{}", mtime=0), "archive"),
    ],
    ids=range(9),
)
def test_a_file_without_messages_says_what_it_is(read, content, cause):
    with pytest.raises(Invalid, match=f"^chat.txt.*{cause}"):
        read(content)


def test_a_path_must_be_a_file(tmp_path):
    with pytest.raises(NotFound, match=r"gone\.csv does not exist"):
        MessageFile(tmp_path / "gone.csv")
    with pytest.raises(Invalid, match="is a directory"):
        MessageFile(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Invalid, match="is a pipe"):
        MessageFile(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("option", "value"),
    [("format", "xml"), ("user", ""), ("session", " "), ("date_order", "ymd"), ("timezone", "Oz"), ("encoding", "hex")],
)
def test_a_wrong_option_is_named(file_of, option, value):
    with pytest.raises(Invalid, match="--" + option.replace("_", "-")):
        file_of("", **{option: value})


def test_the_largest_message_is_read(read, text_of):
    before = csv.field_size_limit()
    assert [len(row["content"]) for row in read(text_of("a", "a" * limits.MESSAGE_BYTES))] == [1, limits.MESSAGE_BYTES]
    assert csv.field_size_limit() == before


def test_an_endless_row_is_refused(read, text_of):
    with pytest.raises(LimitExceeded, match=r"^chat\.txt, line \d"):
        read(text_of("a", "a" * (source.ROW_CHARACTERS + 2**20)))


def test_memory_does_not_grow_with_the_file(file_of, text_of):
    file = file_of(text_of(*["a" * 4000] * 3000))
    tracemalloc.start()
    try:
        assert sum(1 for _ in file) == 3000
        assert tracemalloc.get_traced_memory()[1] < file.size_bytes / 3
    finally:
        tracemalloc.stop()
