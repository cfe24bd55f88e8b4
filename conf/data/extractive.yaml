# @package _global_
defaults:
  - /arguments@data: ExtractiveDataModule
  - override /model: extractor
