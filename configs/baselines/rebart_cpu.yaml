# Re-BART for half an hour on two cores.
extends: rebart.yaml
encoder: {model: facebook/bart-base, max_tokens: 32}
train: {steps: 600, lr: 1e-4, accumulate: 1, warmup: 0.05, validate_every: 600}
out: runs/rebart-cpu
