# @package _global_
defaults:
  - /arguments@data: TreeDataModule
  - override /model: tree_lstm
