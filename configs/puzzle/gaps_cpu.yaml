# 3x3 pieces with gaps of 48 px, which pixels hardly bridge. A frozen DINOv2 joins the shipped border encoder.
extends: best_cpu.yaml
task: {grids: [3x3], piece: 144, erosion: 24, augment: {crop: 0.6, whole: 0.6}}
encoder:
  patch: 12
  border: {coarse_width: 96, blocks: 3, code: 8, longest_side: 2048, thumbnail: 16}
  backbone: {size: 98, layers: 6}
method: {steps: 4}
data:
  train: [shards/puzzle/train, shards/flickr/train, shards/flowers/train, shards/imagenette/train]
  weights: [12, 18, 8, 62]
  val: [shards/puzzle/val, shards/flickr/val, shards/flowers/val]
  val_limit: null
  budget: 144
  shuffle: 4000
train: {steps: 1000, lr: 6e-3, encoder_lr: 3e-3, validate_every: 1000, checkpoint_every: 100}
init: puzzle
init_only: encoder.border=encoder
out: runs/puzzle-gaps-cpu
