# For two cores: the top of a small language model, trained on all sentences of a text at once.
task: {kind: sentences}
encoder:
  kind: text
  model: sentence-transformers/all-MiniLM-L12-v2
  tuned_layers: 4
  joint: true
  pool: both
denoiser: {kind: precedence, width: 192}
method: {kind: diffusion, loss: mse, loss_weight: 2, timestep_power: 0.5, draws: 2, inference_ratio: 60, eta: 1, samples: 24}
data: {train: shards/sentences/train, val: shards/sentences/val, budget: 1600, workers: 0, shuffle: 2500}
train: {steps: 900, lr: 4e-4, encoder_lr: 2e-4, warmup: 0.1, validate_every: 300, checkpoint_every: 300}
out: runs/sentences-cpu
