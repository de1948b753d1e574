# Slot diffusion at `base`, for GPUs: puzzles of many shapes, worn, turned, incomplete, or with wide gaps.
task:
  kind: puzzle
  grids: [8x8, 10x10, 12x12, 16x16]
  augment:
    crop: 0.35
    whole: 0.4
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
    cuts:
      - {share: 0.15, grids: [8x8, 10x10], piece: 50, erosion: 5}
      - {share: 0.10, grids: [3x3, 4x4, 5x5], piece: 72, erosion: 12}
encoder: {kind: piece, patch: 16, border: {blocks: 4, code: 8, longest_side: 48}}
method: {kind: slot_diffusion, size: base, decoder: refine}
data: {train: shards/puzzle/train, val: shards/puzzle/val, budget: 4096, workers: 6, val_limit: 200}
train:  # cost sets the length; the rate and the batch are extrapolated from the scaling curve in docs/results.md
  steps: 100000
  global_budget: 32768
  optimiser: muon
  lr: 1.2e-2
  lr_width: 64
  warmup: 0.03
  validate_every: 2500
  validate_with: [task.grids=12x12, task.erosion=2]  # clean puzzles are too easy to tell models apart
out: runs/puzzle-best
