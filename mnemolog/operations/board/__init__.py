"""The blackboard of a run: the notes and tasks that its agents share."""
