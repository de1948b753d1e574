# Positional Diffusion on sentences. Target, loss, spacing, decoder, batch and optimiser follow the authors' runs;
# for the paper's text, add: method.target=noise method.loss=mse method.spacing=centres
# One trained layer and T = 300 follow the paper; the authors' code has two and 100.
# The length of training is not given, so train.steps is our guess.
task: {kind: sentences}
encoder: {kind: text, model: facebook/bart-large, decoder: true, new_layers: 1, pool: first, max_tokens: 320, dropout: 0.1}
denoiser: {kind: graph}
method:
  kind: diffusion
  timesteps: 300
  inference_ratio: 10
  skipped_timesteps: 9  # so the steps are 290, 280, ..., 0
  target: x_0
  loss: smooth_l1
  spacing: linspace
  decoder: sort
data: {train: shards/sentences/train, val: shards/sentences/val, sets: 32, budget: 32768, workers: 2}
train:
  steps: 20000
  optimiser: adafactor
  lr: 1e-2
  weight_decay: 0
  warmup: 0
  decay: none
  clip: 0
  precision: fp32
  validate_every: 500
out: runs/sentences-paper
