# @package _global_
# tree2code's pruned trees and labels, for its autoencoder with 8-bit codes. Give the files with
# data.path and their suffixes with data.source and data.target.
defaults:
  - override /data: tree

data:
  repair: true
  strip_root: true
  max_depth: 2
  max_children: 10
  collapse_tags: true
  words: false
  parent_k: true
  special_ids: { pad: 0, start: 1, end: 2, unk: 3 } # nmtlab's, for vocabularies that are built

model:
  slots: 10
  code_bits: 8
