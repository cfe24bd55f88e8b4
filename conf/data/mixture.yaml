# @package _global_
defaults:
  - /arguments@data: MixtureDataModule
  - override /model: transformer
