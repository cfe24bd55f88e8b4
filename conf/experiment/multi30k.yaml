# @package _global_
# Transformer-Tiny on tokenised Multi30k, English to German.
defaults:
  - override /data: seq2seq

base_url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a
published:
  train: ${base_url}/data/task1/tok/train.lc.norm.tok
  val: ${base_url}/data/task1/tok/val.lc.norm.tok
  test: ${base_url}/data/task1/tok/test_2016_flickr.lc.norm.tok

tokens_per_update: 8192

data:
  source: en
  target: de
  share_vocab: true
  tokenizer: bpe
  vocab_size: 10000

model:
  layers: 4
  width: 128
  feed_forward: 256
  dropout: 0.3
  learning_rate: 0.005
  warmup_steps: 2000
  beam: 5
  bleu_tokenize: none

trainer:
  max_epochs: -1
  max_steps: 8000
  callbacks:
    - _target_: lit_batching.models.averaging.RecentAverage
