# The weights that posdiff.load("puzzle") opens: general_tuned.yaml's, trained on with more JPEGs and worn pieces.
extends: general_tuned.yaml
task:
  augment:
    pieces: [32, 32, 32, 32, 28, 28, 28, 28, 28, 28, 20, 20, 8, 12, 24x36, 36x24, 48]
    erosions: [0, 0, 0, 0, 0, 0, 1, 2]
    captured: 0.5
  grids: [6x6, 8x8, 10x10, 12x12, 12x12]
train: {steps: 4000, lr: 3e-3, encoder_lr: 8e-4, checkpoint_every: 200}
seed: 1
init: runs/puzzle-general-tuned
init_only: null
out: runs/puzzle-general-jpeg
