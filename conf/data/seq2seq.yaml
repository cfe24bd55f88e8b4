# @package _global_
defaults:
  - /arguments@data: Seq2SeqDataModule
  - override /model: transformer
  - _self_

data:
  pack: ${packs_if_possible:} # with model=transformer, unless an option needs padding
