import pytest

from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.terminal import Terminal

ID = "5f0c9a3e7b1d2c4a6e8f0b1d"
TABLE = Table(("id", "n", "text"), [(ID, 7, "one two three four five six seven eight"), ("茶", 1200, None)])


@pytest.fixture
def printed(capsys):
    def printed(table, width, indent=0):
        out = Terminal()
        out.width = width
        print_table(out, table, indent=indent)
        return capsys.readouterr().out.splitlines()

    return printed


def test_in_a_pipe_each_row_is_one_aligned_line(printed):
    assert printed(TABLE, None, indent=1) == [
        " id                           n  text",
        f" {ID}     7  one two three four five six seven eight",
        " 茶                        1200",
    ]


def test_on_a_terminal_only_the_last_column_wraps(printed):
    assert printed(TABLE, 60)[1:3] == [f"{ID}     7  one two three four five six", " " * 32 + "seven eight"]


def test_a_table_that_is_too_wide_becomes_fields_and_loses_nothing(printed):
    assert printed(TABLE, 40) == [
        f"id    {ID}",
        "n     7",
        "text  one two three four five six seven",
        "      eight",
        "",
        "id  茶",
        "n   1200",
    ]


@pytest.mark.parametrize("width", [None, 80, 12])
def test_markup_and_escapes_in_cells_and_headings_stay_text(printed, width):
    text = "".join(printed(Table(("[red]\x07",), [("[/x]:smile:\x1b[2J\r",)]), width)).replace(" ", "")
    assert text == r"[red]\x07[/x]:smile:\x1b[2J\r"
