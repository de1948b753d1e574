# PO-LA for an hour on two cores, on the data of puzzle/paper_cpu.
extends: po_la.yaml
task: {augment: {flip: 0.5}}
data: {train: shards/faces/train, val: shards/faces/val, sets: 8, workers: 0, val_limit: 300}
train: {steps: 30000, lr: 1e-3, warmup: 0.03, decay: linear, clip: 1, log_every: 100, validate_every: 2500}
out: runs/po-la-cpu
