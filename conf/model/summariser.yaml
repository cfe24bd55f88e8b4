defaults:
  - /arguments@_here_: Summariser
  - _self_

share_embeddings: ${data.share_vocab}
copy: ${data.copy}
length_ratio: 0 # a summary's length does not follow its article's
length_margin: 100
