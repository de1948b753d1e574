# The published denoiser and sampler at 6x6, for an hour on two cores. The backbone and the optimiser are ours.
extends: paper.yaml
task:
  grids: [6x6]
  augment: {flip: 0.5}
encoder: {model: resnet18.a1_in1k, size: 16, strides: [4]}
data: {train: shards/faces/train, val: shards/faces/val, sets: 32, workers: 0, val_limit: 300}
train:
  steps: 5400
  optimiser: muon
  lr: 1e-3
  weight_decay: 0.05
  warmup: 0.03
  decay: linear
  clip: 1
  precision: auto
  log_every: 100
  validate_every: 1800
  checkpoint_every: 600
out: runs/puzzle-paper-cpu
