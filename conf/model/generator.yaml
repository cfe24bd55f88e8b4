defaults:
  - transformer
  - _self_

_target_: lit_batching.models.text_generator.TextGenerator
