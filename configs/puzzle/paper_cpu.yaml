# The published denoiser and sampler at 6x6, for an hour on two cores. The backbone and the optimiser are ours.
extends: paper.yaml
task:
  grids: [6x6]
  augment: {flip: 0.5}
encoder: {model: resnet18.a1_in1k, size: 32, strides: [8]}
data: {train: shards/faces/train, val: shards/faces/val, workers: 0, val_limit: 300}
train:
  steps: 10000
  optimiser: adamw
  lr: 1e-3
  weight_decay: 0.01
  warmup: 0.03
  decay: linear
  clip: 1
  log_every: 100
  validate_every: 2500
out: runs/puzzle-paper-cpu
