# The recipe of shipped.yaml, with a larger encoder and a long schedule, for GPUs.
extends: shipped.yaml
encoder: {fine_width: 96, coarse_width: 256, blocks: 6, code: 12}
denoiser: {width: 128, layers: 2}
data: {train: shards/puzzle/train, budget: 4096, workers: 6, val_limit: 200}
train: {steps: 100000, lr: 1.5e-3, ema: 0.999, zero: 1, validate_every: 2500, checkpoint_every: 1000}
out: runs/puzzle-best
