"""A module or a package for each task: its DataModule beside its batch type."""
