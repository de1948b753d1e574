# BERSON for half an hour on two cores, which is less than an epoch: it reads every pair of a text.
extends: berson.yaml
encoder: {model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 32}
method: {pair_weight: 1, beam: 16}
data: {sets: 2}
train: {steps: 800, lr: 3e-4, encoder_lr: 1e-4, warmup: 0.05, validate_every: 800}
out: runs/berson-cpu
