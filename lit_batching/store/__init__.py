"""Ragged arrays, and the cache that holds them."""
