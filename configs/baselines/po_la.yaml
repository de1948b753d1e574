# PO-LA as in its authors' scripts, for 20 epochs of CelebA-HQ. Each size of puzzle needs a model of its own.
task: {kind: puzzle, grids: [6x6]}
method: {kind: po_la}
data: {train: shards/puzzle/train, val: shards/puzzle/val, sets: 32, budget: 4608, workers: 4, val_limit: 500}
train: {steps: 15000, lr: 1e-3, warmup: 0, decay: none, clip: 0, weight_decay: 0}
out: runs/po-la
