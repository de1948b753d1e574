# The seam head for all that people bring: wide gaps, strips, printed pages and small grids. general_tuned.yaml follows it.
extends: shipped.yaml
task:
  augment:
    whole: 0.4
    native: 0.25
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
encoder: {longest_side: 2048, thumbnail: 16}
denoiser: {places: 6, islands: 3}
data:
  train: [shards/puzzle/train, shards/flickr/train, shards/bookdash/train, "bundled:train", "bundled:drawn"]
  val: null  # so few pictures would choose among the last checkpoints by chance
  workers: 0
train: {steps: 10000, optimiser: muon, lr: 2e-3}
out: runs/puzzle-general
