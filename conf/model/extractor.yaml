defaults:
  - /arguments@_here_: Extractor
