"""The parts of `datamodule.report()`."""
