# After Ganzzle. The encoder, the batch and the length of training are our guesses.
task: {kind: puzzle, grids: [6x6, 8x8, 10x10, 12x12]}
encoder: {kind: timm, model: resnet18.a1_in1k, size: 32, strides: [16]}
method: {kind: ganzzle}
data: {train: shards/puzzle/train, val: shards/puzzle/val, sets: 16, budget: 4096, workers: 4, val_limit: 500}
train: {steps: 150000, lr: 1e-3, warmup: 0, decay: none, weight_decay: 0, validate_every: 5000}
out: runs/ganzzle
