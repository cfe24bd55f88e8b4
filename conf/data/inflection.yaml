# @package _global_
defaults:
  - /arguments@data: InflectionDataModule
  - override /model: inflector
