# @package _global_
# A pointer-generator on SciTLDR. Give the folder of JSON Lines files with data.path.
defaults:
  - override /data: abstractive

data:
  target_list: references
  labels: source_labels # for the oracle baseline
  label_format: flags
  lowercase: true
  share_vocab: true
  vocab_size: 2000
  max_tokens: 2048

model:
  dropout: 0.2
  beam: 4
  length_margin: 40

trainer:
  max_epochs: 8
