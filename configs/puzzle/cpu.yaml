# The seam head, for two cores: about five minutes.
task:
  kind: puzzle
  grids: [6x6, 8x8, 10x10, 12x12]
  augment: {crop: 0.5, flip: 0.5, oblong: 0.2, colour: 0.3}
encoder: {kind: border}
denoiser: {kind: seam}
method:
  kind: diffusion
  loss: robust
  loss_weight: 0.4
  timestep_power: 0.4
  inference_ratio: 30
  decoder: refine
data: {train: shards/puzzle/train, val: shards/puzzle/val, budget: 300, workers: 1, val_limit: 20}
train: {steps: 1500, lr: 4e-3, warmup: 0.1, validate_every: 750, checkpoint_every: 250}
out: runs/puzzle-cpu
