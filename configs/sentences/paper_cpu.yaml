# The published network and sampler for half an hour on two cores: BART-base in place of large, and AdamW.
extends: paper.yaml
encoder: {model: facebook/bart-base, max_tokens: 64}
data: {sets: 16, workers: 0, shuffle: 2500}
train: {steps: 1600, optimiser: adamw, lr: 3e-4, weight_decay: 0.01, warmup: 0.05, decay: linear, clip: 1, validate_every: 400}
out: runs/sentences-paper-cpu
