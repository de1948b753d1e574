# CIFAR-10 in 8x8 pieces of 4 px. Their borders are short, so the network that reads them can be wide.
extends: best_cpu.yaml
task: {grids: [8x8], piece: 4}
encoder: {patch: 4, border: {depth: 4, fine_width: 64, coarse_width: 128, code: 12}}
method: {decoder: refine}
data: {train: shards/cifar/train, val: shards/cifar/val, budget: 512, val_limit: 300}
train: {steps: 2400, validate_every: 2400}
out: runs/puzzle-cifar-cpu
