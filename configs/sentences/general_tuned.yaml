# The weights that posdiff.load("text") opens: slot diffusion with drafts, on the encoder that general.yaml trained.
extends: best_cpu.yaml
encoder: {max_tokens: 40, companion: {max_tokens: 40}}
rerank:
  kind: likelihood
  revision: 93efa2f097d58c2a74874c7e644dbc9b0cee75a2
  max_tokens: 40
  work: 4000
  work_per_pair: 24
  weight: 5
  prior: 0.5
data: {train: [shards/mix/train, shards/captions/train], weights: [3, 1], val: shards/mix/val, budget: 1600, cache: false}
train: {steps: 700, lr: 5e-4, encoder_lr: 1e-4, warmup: 0.06, validate_every: 700, checkpoint_every: 50}
init: runs/sentences-general
init_only: encoder
out: runs/sentences-general-tuned
