# For two cores: the top of a small language model, trained on all sentences of a text at once,
# beside a larger one that stays frozen.
task: {kind: sentences}
encoder:
  kind: text
  model: sentence-transformers/all-MiniLM-L6-v2
  tuned_layers: 4
  joint: true
  pool: both
  companion: {model: facebook/bart-base, pool: mean, dropout: 0.3}
denoiser: {kind: precedence, width: 192}
method: {kind: diffusion, loss: mse, loss_weight: 2, timestep_power: 0.5, draws: 2, inference_ratio: 60, eta: 1, samples: 24}
data: {train: shards/sentences/train, val: shards/sentences/val, budget: 1600, workers: 0, shuffle: 2500}
train: {steps: 750, lr: 4e-4, encoder_lr: 2e-4, warmup: 0.1, validate_every: 250, checkpoint_every: 250}
out: runs/sentences-cpu
