# 3x3 pieces with gaps of 48 px, which pixels do not bridge. A frozen DINOv2 reads each piece.
extends: best_cpu.yaml
task: {grids: [3x3], piece: 144, erosion: 24, augment: {crop: 0.6, whole: 0.6}}
encoder: {patch: 12, border: {longest_side: 24}, backbone: {size: 98, layers: 6}}
method: {steps: 4}
data:
  train: [shards/puzzle/train, shards/flickr/train, shards/flowers/train, shards/imagenette/train]
  val: [shards/puzzle/val, shards/flickr/val]
  budget: 144
  shuffle: 4000
train: {steps: 600, lr: 6e-3, validate_every: 600, checkpoint_every: 100}
out: runs/puzzle-gaps-cpu
