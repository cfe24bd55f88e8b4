# @package _global_
# The recipe of the shared task's baseline Transformer.
defaults:
  - override /data: inflection

base_url: https://raw.githubusercontent.com/sigmorphon2020/task0-data/0d24b945ac96e08aa5a2f0080fa4de465f91b40a
family: DEVELOPMENT-LANGUAGES/germanic # the folder of data.language
published:
  train: ${base_url}/${family}/${data.language}.trn
  val: ${base_url}/${family}/${data.language}.dev
  test: ${base_url}/GOLD-TEST/${data.language}.tst

monitor: val/accuracy

data:
  language: deu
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
