defaults:
  - model: transformer
  - data: seq2seq
  - trainer: default
  - _self_
  - experiment: null

stage: fit # or test, predict, report
seed: 0
ckpt_path: null # resume from, test or predict with this checkpoint
init_from: null # take this checkpoint's weights and vocabularies, but no progress
tokens_per_update: null # sets the accumulation, given data.max_tokens and the devices
monitor: val/loss # chooses the best checkpoint, and is what a sweeper optimises
monitor_mode: null # min or max. By default max for accuracy, BLEU and the like, else min
published: {} # an experiment's splits, for when neither data.path nor data.train is given

data:
  seed: ${seed}
  tokens_per_update: ${tokens_per_update}
  predict_order: tight # the writer restores the input's order

hydra:
  run: # to the microsecond, so that jobs which start together have a folder each
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  job:
    name: train
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
    loggers: # which would print a line for each request to a model hub
      httpx: { level: WARNING }
      httpx2: { level: WARNING }
