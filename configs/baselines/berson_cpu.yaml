# BERSON for half an hour on two cores, which is one epoch: it reads every pair of a text.
extends: berson.yaml
encoder: {model: cross-encoder/ms-marco-MiniLM-L6-v2, max_tokens: 24, dropout: false}
method: {pair_weight: 1, beam: 16}
data: {sets: 2, val_limit: 50}
train: {steps: 1200, lr: 4e-4, encoder_lr: 1.5e-4, warmup: 0.05, validate_every: 1200}
out: runs/berson-cpu
