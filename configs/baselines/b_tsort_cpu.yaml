# B-TSort for half an hour on two cores.
extends: b_tsort.yaml
encoder: {model: cross-encoder/ms-marco-MiniLM-L6-v2, dropout: false}
train: {steps: 1200, lr: 2e-4, warmup: 0.05, validate_every: 1200}
out: runs/b-tsort-cpu
