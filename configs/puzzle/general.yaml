# The model of `puzzle`, for puzzles as they reach people. To tune it on your pictures, add init=puzzle.
extends: seam_head_tuned.yaml
task:
  augment:
    missing: 0.15
    jpeg: 0.06
    captured: 0.45
    exposure: 0.2
    vivid: 0.08
    erosions: [0, 0, 0, 0, 1, 2]
    pieces: [32, 32, 32, 32, 32, 32, 28, 28, 28, 20, 20, 8, 12, 24x36, 36x24, 48]
    cuts:
      - {share: 0.20, grids: [8x8, 10x10], piece: 50, erosion: 5}
      - {share: 0.12, grids: [10x10, 12x12], piece: 32, erosion: 2}
      - {share: 0.04, grids: [4x4, 5x5], piece: 108, erosion: 6}
      - {share: 0.14, grids: [3x3], piece: 144, erosion: 24}
      - {share: 0.05, grids: [3x3, 4x4, 5x5], piece: 74, erosion: 5}
      - {share: 0.03, grids: [2x2, 3x3, 4x4], piece: 96}
      - {share: 0.015, grids: [1x12, 1x20], piece: 600x32}
      - {share: 0.005, grids: [12x1, 20x1], piece: 24x400}
      - {share: 0.015, grids: [1x48], piece: 128x1}
      - {share: 0.01, grids: [1x48], piece: 128x3}
  grids: [6x6, 8x8, 10x10, 12x12]
method: {kind: slot_diffusion, size: tiny, layers: 2, steps: 8, decoder: refine}
data:
  train: [shards/puzzle/train, shards/flickr/train, shards/flowers/train, shards/bookdash/train, "bundled:train", "bundled:drawn", "bundled:patterns"]
train: {steps: 5000, lr: 6e-3, encoder_lr: 1e-3, lr_width: 64, warmup: 0.03, checkpoint_every: 500}
init: null
out: runs/puzzle-general
