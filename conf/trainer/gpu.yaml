defaults:
  - default
  - _self_

accelerator: gpu
precision: bf16-mixed
