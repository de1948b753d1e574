# The weights that posdiff.load("puzzle-0.1") opens.
extends: cpu.yaml
task:
  grids: [8x8, 10x10, 12x12, 16x16]
  augment:
    crop: 0.35
    flip: 0.5
    native: 0.2
    oblong: 0.25
    pieces: [32, 32, 32, 32, 32, 32, 32, 32, 32, 28, 28, 8, 12, 20, 24x36, 36x24, 48]
    erosions: [0, 0, 0, 1, 2, 2, 2, 2]
    missing: 0.12
    rotation: 0.12
    colour: 0.5
    grey: 0.12
    noise: 0.1
    jpeg: 0.12
encoder: {coarse_width: 96, blocks: 3, code: 8}
data: {train: [shards/puzzle/train, "bundled:train"], budget: 300}
train:
  steps: 4000
  lr: 3e-3
  warmup: 0.03
  validate_every: 1000
  validate_with: [task.grids=12x12, task.erosion=2]  # clean puzzles are too easy to tell models apart
out: runs/puzzle-shipped
