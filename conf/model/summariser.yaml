defaults:
  - /arguments@_here_: Summariser
  - _self_

share_embeddings: ${data.share_vocab}
copy: ${oc.select:data.copy,false}
