# @package _global_
defaults:
  - /arguments@data: AbstractiveDataModule
  - override /model: summariser
  - _self_

data:
  copy: ${takes_copy:} # unless the model cannot, as a pretrained one
