from collections import Counter
from contextlib import nullcontext

import pytest

import mnemolog
from tests import backends, services
from tests.fakes import Clock

# Left to `scripts/test --long`, so that the rest stay under five minutes.
LONG = (
    "tests/adapters_langgraph/",
    "tests/adapters_openai/",
    "tests/cli/test_cli_commands.py::test_real_conversations",
    "tests/cli/test_cli_conventions.py",
    "tests/cli/test_cli_demo.py",
    "tests/client/test_remote_runs.py",
    "tests/console/",
    "tests/faults/",
    "tests/governance/test_erasing_interrupted.py",
    "tests/governance/test_erasing_public_data.py",
    "tests/governance/test_expiry.py::test_nor_does_any_way_out",
    "tests/governance/test_expiry.py::test_the_first_read_after",
    "tests/governance/test_governance_commands.py",
    "tests/log/test_log_contract.py::TestPostgresLog",
    "tests/markers/",
    "tests/object_storage/",
    "tests/storage/test_restored_governance.py",
    "tests/storage/test_upkeep_jobs.py::test_two_processes",
    "tests/postgres/",
    "tests/protocols/",
    "tests/refinements/test_refinement_simulation.py",
    "tests/releases/test_first_release_examples.py",
    "tests/reports/test_report_notebooks.py",
    "tests/run_views/test_run_commands.py",
    "tests/runs/test_airline_runs.py",
    "tests/runs/test_resume.py",
    "tests/server/",
    "tests/views/test_healing.py",
    "tests/views/test_rebuilding.py",
)


def pytest_addoption(parser):
    parser.addoption("--backend", choices=backends.BACKENDS, default="embedded", help="what is behind `store`")
    parser.addoption("--long", action="store_true", help="run only the long tests, which are otherwise left out")
    parser.addoption("--soak", action="store_true", help="run the fault tests at their full size")
    parser.addoption("--seed", type=int, default=0, help="of the fault tests; a failure names its own")


def pytest_configure(config):
    config.addinivalue_line("markers", "embedded: needs the store's internals, so it runs on no other back end")


def pytest_collection_modifyitems(config, items):
    if (backend := config.getoption("backend")) != "embedded":
        kept = {item for item in items if backends.runs_on(item, backend)}
    elif config.args_source == pytest.Config.ArgsSource.ARGS:
        return  # whoever names a test gets it
    else:
        kept = {item for item in items if item.nodeid.startswith(LONG) == config.getoption("long")}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def pytest_terminal_summary(terminalreporter, config):
    totals = Counter()
    for report in terminalreporter.stats.get("passed", []) if config.getoption("soak") else []:
        for what, count in (value for name, value in report.user_properties if name == "tally"):
            totals[what] += count
    for what, count in sorted(totals.items()):
        terminalreporter.write_line(f"{count:>12,} {what}")


@pytest.fixture(scope="session")
def behind(request, tmp_path_factory):
    """`with behind(opened) as store` puts an open store behind the chosen back end."""
    if request.config.getoption("backend") == "http":
        with backends.shared_server(tmp_path_factory.mktemp("idle")) as serve:
            yield serve
    else:
        yield nullcontext


@pytest.fixture(scope="session")
def postgres():
    with services.running_postgres() as server:
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def path(request, tmp_path):
    folder, on_postgres = tmp_path / "store", request.config.getoption("backend") == "postgres"
    with backends.as_a_node(folder, request.getfixturevalue("postgres")) if on_postgres else nullcontext():
        yield folder


@pytest.fixture
def store(path, clock, behind):
    """Keywords only, on a clock that moves when told to."""
    with mnemolog.open(path, embedder=None, clock=clock) as opened, behind(opened) as chosen:
        yield chosen


@pytest.fixture
def mem(store):
    return store.memory(tenant="acme", project="support", user="ada")
