# @package _global_
# The batches of fast_abs_rl's extractor. Give its files with data.path, and data.vocab if wanted.
defaults:
  - override /data: extractive

data:
  max_length: { source: 100, sentences: 60 }
  batch_size: 32
  order: pool
  pool_size: 6400
  lowercase: true
  share_vocab: true
  vocab_size: 30004
  special_ids: { pad: 0, unk: 1, start: 2, end: 3 }
