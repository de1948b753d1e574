# Re-BART for half an hour on two cores. It learns to use its markers only at a low rate, and sooner in short sentences.
extends: rebart.yaml
encoder: {model: facebook/bart-base, max_tokens: 12, dropout: false}
data: {sets: 6}
train: {steps: 1200, lr: 2e-5, accumulate: 1, warmup: 0.01, validate_every: 600}
out: runs/rebart-cpu
