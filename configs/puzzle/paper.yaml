# Positional Diffusion on puzzles, as the runs behind its Table 2 were made. The paper's text says
# otherwise in three places; for that, add: method.target=noise method.loss=mse method.spacing=centres
# The length of training is not given, so train.steps is our guess.
task:
  kind: puzzle
  grids: [6x6, 8x8, 10x10, 12x12]
encoder: {kind: timm, model: efficientnet_b0, size: 32, strides: [8, 16]}
denoiser: {kind: graph}
method:
  kind: diffusion
  timesteps: 300
  inference_ratio: 10
  skipped_timesteps: 9  # so the steps are 290, 280, ..., 0
  start: zero
  target: x_0
  loss: smooth_l1
  spacing: linspace
  decoder: greedy
data: {train: shards/puzzle/train, val: shards/puzzle/val, sets: 8, budget: 4096, workers: 4, val_limit: 500}
train:
  steps: 300000
  optimiser: adafactor  # relative steps: min(lr, 1 / sqrt(step)), times each tensor's scale
  lr: 1e-2
  weight_decay: 0
  warmup: 0
  decay: none
  clip: 0
  precision: fp32
  validate_every: 5000
out: runs/puzzle-paper
