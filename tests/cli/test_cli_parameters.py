import inspect
import runpy
from collections.abc import Callable
from datetime import timedelta
from typing import Literal

import pytest
from typer.testing import CliRunner

from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers, prints
from mnemolog.engine.table import OPERATIONS


def help_of_prune():
    """The help of `patterns prune`, as its module would declare it from the table as it is now."""
    commands = runpy.run_module("mnemolog.cli.patterns")["commands"]
    return " ".join(CliRunner().invoke(commands.typer, ["prune", "--help"]).output.split())


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_a_command_follows_its_operations_types_defaults_and_help(monkeypatch):
    assert "--recalled-within DURATION Spare the episodes" in help_of_prune()
    function = OPERATIONS["patterns.prune"].function
    signature = inspect.signature(function)
    changed = [
        parameter.replace(annotation=int, default=7) if name == "recalled_within" else parameter
        for name, parameter in signature.parameters.items()
    ]
    monkeypatch.setattr(function, "__signature__", signature.replace(parameters=changed), raising=False)
    monkeypatch.setattr(function, "__doc__", "Prune.\n\nArgs:\n    recalled_within: In days. This is left out.")
    assert "--recalled-within N In days. [default: 7]" in help_of_prune()


def toy(
    text: str,
    *,
    mood: Literal["calm", "keen"] = "calm",
    wait: timedelta = timedelta(hours=36),
    metadata: dict[str, object] | None = None,
    then: Callable[[], None] | None = None,
):
    """Do nothing.

    Args:
        wait: How long to wait.
    """


def run_toy(*arguments):
    received, commands = {}, Commands()

    @commands.add("toy", example="toy")
    @offers(toy, "TEXT --mood --wait --meta:metadata")
    def command(call, **given):
        received.update(given)

    return CliRunner().invoke(commands.typer, arguments), received


def test_a_command_receives_values_of_the_declared_types_under_the_operations_names():
    _, received = run_toy("hi", "--mood", "keen", "--wait", "2h", "--meta", "n=1", "--meta", '{"a": null}')
    assert received == {"text": "hi", "mood": "keen", "wait": timedelta(hours=2), "metadata": {"n": 1, "a": None}}


def test_an_option_that_is_left_out_keeps_the_operations_default():
    assert run_toy("hi")[1] == {"text": "hi", "mood": "calm"}
    assert "How long to wait. Default: 36h." in run_toy("--help")[0].output


@pytest.mark.parametrize("wrong", [("--mood", "sad"), ("--wait", "long"), ("--meta", "oops")])
def test_a_value_that_does_not_fit_its_type_is_a_wrong_call(wrong):
    result, received = run_toy("hi", *wrong)
    assert (result.exit_code, received) == (2, {}) and wrong[0] in result.output


def test_a_parameter_that_no_text_can_stand_for_is_not_offered_by_mistake():
    with pytest.raises(TypeError, match="can't read then"):
        offers(toy, "--then")


def test_a_printer_must_expect_what_its_operation_returns():
    def printer(call, found: str):
        call.out.say(found)

    with pytest.raises(TypeError, match=r"memory\.pins does not return"):
        prints("memory.pins")(printer)
