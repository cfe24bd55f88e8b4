"""The abstractive toy's news, whose labels are computed."""

from lit_batching.cli.toys.abstractive import OPTIONS, write

__all__ = ["OPTIONS", "write"]
