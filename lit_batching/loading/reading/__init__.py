"""From a split's location to its `Corpus`: fetched, tokenised, cached, aligned and carved."""
