# The weights that posdiff.load("puzzle-0.2") opens: seam_head.yaml's, trained on with more worn pieces, pages and paintings.
extends: seam_head.yaml
task:
  upright: true
  augment:
    whole: 0.5
    native: 0.2
    colour: 0.3
    erosions: [0, 0, 0, 1, 2, 2]
    cuts:
      - {share: 0.24, grids: [8x8, 10x10], piece: 50, erosion: 5}
      - {share: 0.20, grids: [10x10, 12x12], piece: 32, erosion: 2}
      - {share: 0.02, grids: [6x6, 8x8], piece: 40, erosion: 6}
      - {share: 0.05, grids: [4x4, 5x5], piece: 108, erosion: 6}
      - {share: 0.18, grids: [3x3], piece: 144, erosion: 24}
      - {share: 0.04, grids: [3x3, 4x4, 5x5], piece: 60, erosion: 10}
      - {share: 0.02, grids: [2x2, 3x3, 4x4], piece: 96}
      - {share: 0.015, grids: [1x12, 1x20], piece: 600x32}
      - {share: 0.005, grids: [12x1, 20x1], piece: 24x400}
      - {share: 0.02, grids: [1x48], piece: 128x1}
      - {share: 0.01, grids: [1x48], piece: 128x3}
    page_cuts:
      - {share: 0.3, grids: [4x8, 5x9], piece: 180x72}
      - {share: 0.2, grids: [5x9, 6x10], piece: 120x56}
      - {share: 0.1, grids: [5x5, 6x6], piece: 100}
      - {share: 0.12, grids: [1x12, 1x20], piece: 600x32}
      - {share: 0.03, grids: [12x1, 20x1], piece: 24x400}
      - {share: 0.05, grids: [8x8], piece: 50, erosion: 5}
data:
  train:
    - shards/puzzle/train  # four times over, as there are so few
    - shards/puzzle/train
    - shards/puzzle/train
    - shards/puzzle/train
    - shards/flickr/train
    - shards/bookdash/train
    - "bundled:train"
    - "bundled:drawn"
train: {steps: 4600, lr: 1.2e-3, warmup: 0.01, final_lr_share: 0}
init: runs/puzzle-seam-head
out: runs/puzzle-seam-head-tuned
