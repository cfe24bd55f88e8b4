# Two ranks without a GPU, to try a distributed run.
defaults:
  - default
  - _self_

accelerator: cpu
devices: 2
