"""Messages to measure with: generated, or the texts of files in the plain import format, repeated."""

import json
import random
import string
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate, cycle, islice
from pathlib import Path
from typing import Any

_SESSION_MESSAGES = 25
_USER_MESSAGES = 1000


def texts(count: int, data: Path | None) -> Iterator[str]:
    if data is not None:
        return islice(cycle(_contents(data)), count)
    # Zipf's law over 20,000 words, the common ones short, about 140 bytes a message: much like English chat.
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=2 + rank.bit_length() // 3)) for rank in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return (" ".join(rng.choices(words, cum_weights=weights, k=rng.randint(8, 48))) for _ in range(count))


def _contents(data: Path) -> list[str]:
    files = sorted(data.rglob("*.jsonl")) if data.is_dir() else [data]
    rows = (json.loads(line) for file in files for line in file.read_bytes().splitlines() if line.strip())
    if contents := [row["content"] for row in rows if isinstance(row.get("content"), str)]:
        return contents
    raise SystemExit(f"{data} has no JSON Lines with a `content`.")


def messages(count: int, data: Path | None) -> Iterator[dict[str, Any]]:
    start = datetime(2025, 1, 1, tzinfo=UTC)
    for number, text in enumerate(texts(count, data)):
        yield {
            "user": f"user-{number // _USER_MESSAGES}",
            "session": f"session-{number // _SESSION_MESSAGES}",
            "role": ("user", "assistant")[number % 2],
            "content": text,
            "at": (start + timedelta(seconds=number)).isoformat(),
            "metadata": {"ref": number},
        }


def write_file(path: Path, count: int, data: Path | None) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(message) + "\n" for message in messages(count, data))
    return path
