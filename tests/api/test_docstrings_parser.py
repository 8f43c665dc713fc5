"""The one reader of docstrings, which the OpenAPI document and the command line's help share."""

from mnemolog.engine.docstrings import Docstring, docstring_of


def test_entries_are_joined_and_the_other_sections_stay_in_the_description():
    def documented(text, **fields):
        """Write a note
        for later.

        It is kept.

        Args:
            text: What to keep. For
                example: a name.
            **fields: Anything else.

        Raises:
            Invalid: The text is empty.
        """

    assert docstring_of(documented) == Docstring(
        "Write a note for later.",
        "Write a note\nfor later.\n\nIt is kept.\n\nRaises:\n    Invalid: The text is empty.",
        {"text": "What to keep. For example: a name.", "fields": "Anything else."},
    )


def test_a_section_may_end_the_text_or_be_missing():
    def last(text):
        """Write.

        Args:
            text: What to keep.
        """

    assert docstring_of(last) == Docstring("Write.", "Write.", {"text": "What to keep."})
    assert docstring_of(lambda: None) == Docstring("", "", {})
