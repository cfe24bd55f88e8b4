"""One module a task: its DataModule beside its batch type."""
