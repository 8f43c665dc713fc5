"""The first release's docs are its promise, so their examples must still run. Never edit the file that holds them."""

import re
from pathlib import Path

import pytest

from tests.test_docs import run_examples

_, *PARTS = re.split(r"(?m)^=== (.+)\n", Path(__file__).with_name("first_release_examples.txt").read_text("utf-8"))
PAGES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_still_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(PAGES[page], page)
