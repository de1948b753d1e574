# PO-LA for an hour on two cores, on the data of puzzle/paper_cpu.
extends: po_la.yaml
task: {augment: {flip: 0.5}}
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
out: runs/po-la-cpu
