defaults:
  - /arguments@_here_: TreeModel
