# @package _global_
# One sentence of each SciTLDR abstract. Give the folder of JSON Lines files with data.path.
defaults:
  - override /data: extractive

data:
  target_list: references
  labels: source_labels
  label_format: flags
  lowercase: true
  min_count: 5

model:
  sentences: 1
  dropout: 0.3

trainer:
  max_epochs: 8
