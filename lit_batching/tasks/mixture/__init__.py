"""Translation and language modelling over several corpora."""
