"""Training loops, schedules and folds."""
