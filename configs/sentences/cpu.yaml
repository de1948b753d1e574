# For two cores: the top layers of two language models, trained on all sentences of a text at once.
task: {kind: sentences}
encoder:
  kind: text
  model: facebook/bart-base
  tuned_layers: 2
  joint: true
  pool: both
  companion: {model: sentence-transformers/all-MiniLM-L6-v2, tuned_layers: 2, joint: true}
denoiser: {kind: precedence, width: 192}
method: {kind: diffusion, loss: mse, loss_weight: 2, timestep_power: 0.5, draws: 2, inference_ratio: 60, eta: 1, samples: 24}
data: {train: shards/sentences/train, val: shards/sentences/val, budget: 1600, workers: 0, shuffle: 2500}
train: {steps: 560, lr: 4e-4, encoder_lr: 1.5e-4, warmup: 0.1, validate_every: 280, checkpoint_every: 280}
out: runs/sentences-cpu
