# @package _global_
defaults:
  - /arguments@data: TextGenDataModule
  - override /model: generator
