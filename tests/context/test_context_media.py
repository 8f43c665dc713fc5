"""Images and attachments go to each provider in its own form, wherever it takes them."""

import pytest

PNG, PDF = "data:image/png;base64,AAAA", "data:application/pdf;base64,JVBERi0x"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
FILE = {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF}}
AUDIO = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
MARK = "[attachment left out]"


def document(kind, **source):
    return {"type": "document", "source": {"type": kind, **source}}


DOCUMENT = document("base64", media_type="application/pdf", data="JVBERi0x") | {"title": "a.pdf"}
WORDS = document("text", media_type="text/plain", data="bees")
LINK = document("url", url="https://example.org/a.pdf")
UPLOADED = {"type": "image", "source": {"type": "file", "file_id": "f1"}}
TEXT_FILE = {"type": "file", "file": {"file_data": "data:text/plain;base64,YmVlcw=="}}


@pytest.mark.parametrize(
    ("block", "openai", "anthropic"),
    [
        (DOCUMENT, [FILE], DOCUMENT),
        (FILE, [FILE], DOCUMENT),
        ({"type": "input_file", "filename": "a.pdf", "file_data": PDF}, [FILE], DOCUMENT),
        ({"type": "input_file", "file_id": "f1"}, [{"type": "file", "file": {"file_id": "f1"}}], MARK),
        ({"type": "input_file", "file_url": "https://example.org/a.pdf"}, MARK, LINK),
        (TEXT_FILE, [TEXT_FILE], WORDS),
        (WORDS, "bees", WORDS),
        (LINK, MARK, LINK),
        (UPLOADED, "[image left out]", UPLOADED),
        (AUDIO, [AUDIO], MARK),
        (document("base64", data="A" * 40_000), MARK, MARK),
    ],
)
def test_a_users_attachment(mem, block, openai, anthropic):
    mem.session("s").extend([{"role": "user", "content": [block]}])
    context = mem.context("And?", session="s", k=0)
    assert context.messages[0]["content"] == openai and context.tokens <= 4000
    wanted = {"type": "text", "text": anthropic} if isinstance(anthropic, str) else anthropic
    assert context.anthropic["messages"][0]["content"][0] == wanted


def results(mem, count):
    call = {"type": "function_call", "name": "look", "arguments": "{}"}
    output = {"type": "function_call_output", "output": [{"type": "input_image", "image_url": PNG}]}
    items = [item | {"call_id": f"c{number}"} for item in (call, output) for number in range(count)]
    mem.session("s").extend([{"role": "user", "content": "Look"}, *items])
    return mem.context("Look", session="s", k=0)


def test_only_anthropic_takes_an_image_from_a_tool(mem):
    context = results(mem, 1)
    assert context.anthropic["messages"][-1]["content"][0]["content"] == [IMAGE] and context.tokens > 1600
    assert context.messages[-1] == {"role": "tool", "tool_call_id": "c0", "content": "[image left out]"}


def test_the_newest_exchange_stays_when_its_images_do_not_fit(mem):
    context = results(mem, 3)
    assert [block["content"] for block in context.anthropic["messages"][-1]["content"]] == ["[image left out]"] * 3
