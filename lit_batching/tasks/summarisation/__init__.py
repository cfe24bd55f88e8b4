"""Abstractive and extractive summarisation, over the same documents and labels."""
