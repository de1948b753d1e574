# For two cores: the top of a language model, trained on all sentences of a text at once.
task: {kind: sentences}
encoder:
  kind: text
  model: FacebookAI/roberta-base
  tuned_layers: 3
  joint: true
  pool: both
denoiser: {kind: precedence, width: 192}
method: {kind: diffusion, loss: mse, loss_weight: 2, timestep_power: 0.5, draws: 2, inference_ratio: 60, eta: 1, samples: 24}
data: {train: shards/sentences/train, val: shards/sentences/val, budget: 1600, workers: 0, shuffle: 2500}
train: {steps: 650, lr: 4e-4, encoder_lr: 1.5e-4, warmup: 0.1, validate_every: 325, checkpoint_every: 325}
out: runs/sentences-cpu
