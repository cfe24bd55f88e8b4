# @package _global_
defaults:
  - /arguments@data: LanguageModelMixtureDataModule
  - override /model: decoder
