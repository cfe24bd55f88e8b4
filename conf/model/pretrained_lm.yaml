defaults:
  - /arguments@_here_: PretrainedLanguageModel
  - _self_

name: ${data.tokenizer}
