# After TGCM, for half an hour on two cores.
extends: tgcm.yaml
encoder: {model: sentence-transformers/all-MiniLM-L6-v2, width: 128, dropout: 0.3}
method: {width: 256, dropout: 0.2}
train: {steps: 2100, lr: 1.5e-3, weight_decay: 0.1, validate_every: 300}
out: runs/tgcm-cpu
