# @package _global_
defaults:
  - /arguments@data: Seq2SeqDataModule
  - override /model: transformer
