# @package _global_
# The recipe of the shared task's baseline Transformer. Give data.path and data.language.
defaults:
  - override /data: inflection

monitor: val/accuracy
monitor_mode: max

data:
  batch_size: 400
  order: random

model:
  layers: 4
  width: 256
  heads: 4
  feed_forward: 1024
  dropout: 0.3
  label_smoothing: 0.1
  learning_rate: 0.001
  warmup_steps: 4000

trainer:
  max_epochs: -1
  max_steps: 20000
