# @package _global_
# The batches of fast_abs_rl's abstractor. Give its files with data.path, and data.vocab if wanted.
defaults:
  - override /data: abstractive

data:
  unit: sentence
  max_length: { source: 100, target: 31 } # 30 words and a marker
  batch_size: 32
  order: pool
  pool_size: 24000 # the sentence pairs of about 6,400 documents
  lowercase: true
  share_vocab: true
  vocab_size: 30004
  special_ids: { pad: 0, unk: 1, start: 2, end: 3 }

model:
  length_margin: 30
