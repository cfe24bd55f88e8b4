"""Morphological inflection."""
