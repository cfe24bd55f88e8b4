defaults:
  - /arguments@_here_: LanguageModel
