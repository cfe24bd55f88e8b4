# @package _global_
# Transformer-Tiny on tokenised Multi30k, English to German. Give the files with data.path.
defaults:
  - override /data: seq2seq

tokens_per_update: 8192

data:
  source: en
  target: de
  share_vocab: true
  tokenizer: bpe
  vocab_size: 10000
  pack: true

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
    # The recipe averages the last ten epochs' weights. An epoch has about 50 updates.
    - _target_: lightning.pytorch.callbacks.EMAWeightAveraging
      decay: 0.9
      update_every_n_steps: 50
