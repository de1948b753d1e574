# The seam head for wide gaps, strips, printed pages and small grids. seam_head_tuned.yaml follows it.
extends: cpu.yaml
task:
  grids: [8x8, 10x10, 12x12, 16x16]
  augment:
    crop: 0.35
    whole: 0.4
    flip: 0.5
    native: 0.25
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
      - {share: 0.04, grids: [6x6, 8x8], piece: 40, erosion: 6}
      - {share: 0.06, grids: [4x4, 5x5], piece: 108, erosion: 6}
      - {share: 0.06, grids: [3x3], piece: 144, erosion: 24}
      - {share: 0.10, grids: [3x3, 4x4, 5x5], piece: 60, erosion: 10}
      - {share: 0.03, grids: [2x2, 3x3, 4x4], piece: 96}
      - {share: 0.05, grids: [1x12, 1x20], piece: 600x32}
      - {share: 0.02, grids: [12x1, 20x1], piece: 24x400}
      - {share: 0.02, grids: [1x48], piece: 128x1}
      - {share: 0.01, grids: [1x48], piece: 128x3}
      - {share: 0.08, grids: [5x9, 6x10], piece: 120x56}
encoder: {coarse_width: 96, blocks: 3, code: 8, longest_side: 2048, thumbnail: 16}
denoiser: {places: 6}
data:
  train: [shards/puzzle/train, shards/flickr/train, shards/bookdash/train, "bundled:train", "bundled:drawn"]
  val: null  # so few pictures would choose among the last checkpoints by chance
  workers: 0
train:
  steps: 5500
  optimiser: muon
  lr: 2e-3
  warmup_steps: 300
  final_lr_share: 0.464  # seam_head_tuned.yaml takes the rate down to zero
  validate_every: 1000
  validate_with: [task.grids=12x12, task.erosion=2]  # clean puzzles are too easy to tell models apart
out: runs/puzzle-seam-head
