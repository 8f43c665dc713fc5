"""Every public parameter is explained in its docstring, which is the editor's help, the OpenAPI text and the CLI's."""

from types import SimpleNamespace

import pytest

from mnemolog.engine.docstrings import docstring_of
from tests.releases import public_names

CALLED_BY_OTHERS = ("__getitem__", "create_app().__call__")  # by Python for `[]`, and by an ASGI server


def faults_of(public):
    explained = docstring_of(SimpleNamespace(__doc__=public.docstring)).help
    names = [argument.name for argument in public.arguments]
    yield from (f"{public.name} doesn't explain {name}" for name in names if not explained.get(name))
    yield from (f"{public.name} explains {name}, which it doesn't take" for name in explained if name not in names)


def check(publics):
    calls = [one for one in publics if one.arguments is not None and not one.name.endswith(CALLED_BY_OTHERS)]
    assert calls
    faults = [fault for public in calls for fault in faults_of(public)]
    assert not faults, "\n".join(["Under `Args:` in the docstring:", *faults])


@pytest.mark.embedded
def test_the_library_explains_each_parameter_and_no_other(store):
    check(public_names.library(store))


def test_so_do_the_adapters_constructors_and_functions():
    """An adapter's methods are its framework's interface, which the framework explains."""
    check(public for public in public_names.adapters() if public.name.count(".") == 1)


def test_a_missing_an_empty_and_a_stale_explanation_are_found():
    def search(query, k=10, *, where=None, **fields):
        """Search. The k is mentioned, but not under the heading.

        Args:
            query: What to look for.
            where:
            limit: How many.
            **fields: Others.
        """

    assert list(faults_of(public_names.call("search", search))) == [
        "search doesn't explain k",
        "search doesn't explain where",
        "search explains limit, which it doesn't take",
    ]
