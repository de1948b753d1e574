# After Ganzzle, for an hour on two cores, with the data and the backbone of puzzle/paper_cpu.
extends: ganzzle.yaml
task: {grids: [6x6], augment: {flip: 0.5}}
encoder: {size: 16, strides: [4]}
method: {channels: [128, 64, 32, 16], crop_from: 2, adversarial: 0.1}
data: {train: shards/faces/train, val: shards/faces/val, sets: 16, workers: 0, val_limit: 300}
train:
  steps: 8400
  optimiser: muon
  lr: 3e-3
  weight_decay: 0.05
  warmup: 0.03
  decay: linear
  clip: 1
  log_every: 100
  validate_every: 2800
out: runs/ganzzle-cpu
