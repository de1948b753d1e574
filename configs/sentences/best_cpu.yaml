# Slot diffusion for two cores. BART reads the sentences apart for the first step, and each later step's draft as one text.
task: {kind: sentences}
encoder:
  kind: text
  model: facebook/bart-base
  max_tokens: 48
  tuned_layers: 2
  joint: true
  pool: both
  drafts: true
  companion: {model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 48, tuned_layers: 2, joint: true}
method: {kind: slot_diffusion, size: tiny, layers: 2, empty_share: 1, steps: 3}
data: {train: shards/sentences/train, val: shards/sentences/val, budget: 1600, workers: 0, shuffle: 2500}
train: {steps: 600, lr: 4e-4, encoder_lr: 1.5e-4, warmup: 0.1, validate_every: 600, checkpoint_every: 100}
out: runs/sentences-best-cpu
