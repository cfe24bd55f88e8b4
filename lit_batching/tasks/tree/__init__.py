"""Bracketed trees, batched as one graph with a level schedule."""
