defaults:
  - /arguments@_here_: Trainer
  - _self_

max_epochs: 10
log_every_n_steps: 10
enable_model_summary: false
