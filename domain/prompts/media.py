"""Images and attachments, in the form that each provider takes."""

import base64
import re
from typing import Any, NamedTuple

from mnemolog.domain.prompts.markup import without_recalled
from mnemolog.domain.prompts.tokens import PER_IMAGE, estimate_tokens

Part = dict[str, Any]
IMAGES = ("image", "image_url", "input_image")
ATTACHMENTS = ("file", "input_audio", "input_file", "document")
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
_PDF, _PDF_START = "application/pdf", "JVBER"  # "%PDF" in base64
_CHARACTERS_A_TOKEN = 4


class Forms(NamedTuple):
    """A block as a part of OpenAI's chat and as a block of Anthropic's. None is for what the provider can't take."""

    openai: Part | None = None
    anthropic: Part | None = None
    tokens: int = PER_IMAGE


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def mark_for(block: Part) -> Part:
    return text_part("[image left out]" if block["type"] in IMAGES else "[attachment left out]")


def forms_of(block: Part) -> Forms:
    """Convert a block for both providers. A file's id is passed only to the provider that holds the file."""
    source = block["source"] if isinstance(block.get("source"), dict) else {}
    if block["type"] in IMAGES:
        if image := chat_image(block):
            return Forms(image, anthropic_image(image))
        return Forms(None, {"type": "image", "source": source} if source.get("type") == "file" else None)
    if block["type"] == "document":
        return _of_document(block, source)
    if block["type"] == "input_audio":
        audio = block.get("input_audio")
        return Forms(block, None, _size(audio.get("data"))) if isinstance(audio, dict) else Forms()
    return _of_file(block["file"] if isinstance(block.get("file"), dict) else block)


def chat_image(block: Part) -> Part | None:
    image = block.get("image_url") or block.get("source")
    if isinstance(image, dict) and image.get("type") == "base64":
        image = f"data:{image.get('media_type')};base64,{image.get('data')}"
    image = image if isinstance(image, dict) else {"url": image}
    kept = {key: image[key] for key in ("url", "detail") if isinstance(image.get(key), str)}
    return {"type": "image_url", "image_url": kept} if "url" in kept else None


def anthropic_image(part: Part) -> Part:
    url = part["image_url"]["url"]
    if inline := _DATA_URL.fullmatch(url):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[1], "data": inline[2]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _of_document(block: Part, source: Part) -> Forms:
    kept: Part = {key: block[key] for key in ("type", "source", "title", "context", "citations") if key in block}
    kind, data = source.get("type"), source.get("data", source.get("content"))
    if kind == "base64" and isinstance(data, str):
        file = {"filename": str(block.get("title") or "document.pdf"), "file_data": f"data:{_PDF};base64,{data}"}
        return Forms({"type": "file", "file": file}, kept, _size(data))
    if kind in ("text", "content") and isinstance(data, str | list):
        blocks = [text_part(data)] if isinstance(data, str) else [one for one in data if isinstance(one, dict)]
        text = "\n".join(str(one.get("text", "[image left out]")) for one in blocks)
        images = sum("text" not in one for one in blocks)
        return Forms(text_part(without_recalled(text)), kept, estimate_tokens(text) + PER_IMAGE * images)
    return Forms(None, kept if kind in ("url", "file") else None)


def _of_file(file: Part) -> Forms:
    kept = {key: file[key] for key in ("filename", "file_data", "file_id") if isinstance(file.get(key), str)}
    part = {"type": "file", "file": kept} if kept.keys() - {"filename"} else None
    source = _source_of(kept.get("file_data", ""), str(file.get("file_url") or ""))
    title = {"title": kept["filename"]} if kept.get("filename") else {}
    return Forms(part, source and {"type": "document", "source": source, **title}, _size(kept.get("file_data")))


def _source_of(data: str, url: str) -> Part | None:
    """Anthropic takes a PDF, by its bytes or its address, and plain text."""
    media_type, data = inline.groups() if (inline := _DATA_URL.fullmatch(data)) else ("", data)
    if media_type == _PDF or data.startswith(_PDF_START):
        return {"type": "base64", "media_type": _PDF, "data": data}
    if media_type.startswith("text/"):
        try:
            return {"type": "text", "media_type": "text/plain", "data": base64.b64decode(data).decode()}
        except ValueError:
            return None
    return {"type": "url", "url": url} if url.partition("?")[0].lower().endswith(".pdf") else None


def _size(data: object) -> int:
    """Only the provider knows what a file costs, so this errs high for all but the densest."""
    return max(PER_IMAGE, len(data) // _CHARACTERS_A_TOKEN if isinstance(data, str) else 0)
