"""From examples to the batches of one rank: limits, plans, loaders and the sampler."""
