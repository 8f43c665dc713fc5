"""The table of ways of writing. Those of the frameworks that need their own environments are in tests/frameworks."""

from tests.markers import ways_frontends, ways_imports, ways_memory, ways_runs

WAYS = [*ways_memory.WAYS, *ways_runs.WAYS, *ways_imports.WAYS, *ways_frontends.WAYS]
