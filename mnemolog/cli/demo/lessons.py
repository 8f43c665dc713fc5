"""The demo's learning: a mistake that recurs becomes a pattern, and its remedy goes on trial."""

from mnemolog.cli.demo.tour import Tour
from mnemolog.cli.text import counted

_TASK, _TYPE = "Book a table", "booking"
_HOURS = ("19:00", "19:30", "20:00", "20:30")
_TRIAL_TASKS = 8


def learn_from_failures(tour: Tour) -> object:
    memory = tour.memory("assistant", "demo")
    for hour in _HOURS:
        memory.episodes.record(_TASK, "failure", errors=[f"No table is free at {hour}"], task_type=_TYPE)
        memory.episodes.record(_TASK, "success", task_type=_TYPE)
    pattern = max(memory.patterns.learn(), key=lambda found: found.support)
    tour.say(f'Some made-up bookings fail. Found in {counted(pattern.support, "episode")}: "{pattern.text}"')
    refinement = memory.refinements.propose(pattern)
    for number in range(_TRIAL_TASKS):
        drawn = memory.refinements.assign(task_type=_TYPE, seed=number)
        errors = [] if drawn.instructions or number % 2 else [f"No table is free at {_HOURS[0]}"]
        memory.episodes.record(
            _TASK, "failure" if errors else "success", errors=errors, task_type=_TYPE, assignment=drawn.id
        )
    refinement = memory.refinements.get(refinement.id)
    trial = refinement.trial
    tour.say(f"A remedy is on trial: {counted(trial.given, 'task')} with it so far, and {trial.withheld} without.")
    tour.suggestions.append(("patterns", "list"))
    return {"pattern": pattern, "refinement": refinement}
