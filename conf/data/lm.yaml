# @package _global_
defaults:
  - /arguments@data: LanguageModelDataModule
  - override /model: decoder
