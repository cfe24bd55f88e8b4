defaults:
  - /arguments@_here_: PretrainedTranslator
  - _self_

name: ${data.tokenizer}
