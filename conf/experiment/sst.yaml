# @package _global_
# Five-class sentiment on the Stanford Sentiment Treebank, with no pretrained embeddings.
# Give the folder of train.txt, dev.txt and test.txt with data.path.
defaults:
  - override /data: tree

monitor: val/root_accuracy

data:
  lowercase: true
  max_tokens: 2048

model:
  slots: 2
  dropout: 0.5

trainer:
  max_epochs: 8
