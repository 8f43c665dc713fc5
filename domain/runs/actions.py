"""The actions of a run's worker, as read receipts and refusals name them."""

from mnemolog.domain.actions import Action

RUN = Action("run")
"""Starting, resuming, pausing or leaving a run."""
STEP = Action("step", sweep="background")
"""Adding to a run's journal."""
REPLAY = Action("replay")
"""Reading a recording, or the items that it refers to, in order to play it back."""


PLAYBACK = ("replay", "fork", "resume")
"""The names of the reads that serve the run engine itself. Every other read passes its labels to the calling run."""
