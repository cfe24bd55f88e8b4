# @package _global_
defaults:
  - /arguments@data: AbstractiveDataModule
  - override /model: summariser
