"""One life of a store."""

from collections import Counter, deque
from contextlib import closing, suppress

from tests.faults.simulation import expiry, files, governance, learning, reading, records, runs, sessions, upheavals
from tests.faults.simulation.world import Impossible, World

_MODULES = (sessions, records, files, runs, learning, reading, governance, upheavals)
WEIGHTS = {operation: weight for module in _MODULES for operation, weight in module.OPERATIONS.items()}
_AT_THE_END = (upheavals.search_the_bytes, upheavals.verify, upheavals.rebuild)


def simulate(folder, seed, operations):
    """Gives how many times each kind of operation ran. It stops at the first that disagrees with the model."""
    done, recent = Counter(), deque(maxlen=12)
    with closing(World(folder, seed)) as world:
        for operation in _chosen(world, done, operations):
            recent.append(operation.__name__)
            world.move_clock(world.pick([0, 1, 1, 5]))
            world.turn()
            expiry.note_due(world)
            try:
                with suppress(Impossible):
                    operation(world)
                    done[operation] += 1
            except BaseException as error:
                error.add_note(f"Seed {seed}, after {done.total()} operations. The last were: {', '.join(recent)}.")
                raise
    return done


def _chosen(world, done, operations):
    """In the second half, a kind that has not run yet comes up more often, so that a short life has them all."""
    for _ in range(2 * operations):
        if done.total() >= operations:
            break
        missing = [operation for operation in WEIGHTS if not done[operation]]
        if missing and done.total() > operations // 2 and world.chance(0.1):
            yield world.pick(missing)
        else:
            yield world.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
    yield from _AT_THE_END
