# The recipe of cpu.yaml with one large language model, for GPUs.
extends: cpu.yaml
encoder: {model: FacebookAI/roberta-large, tuned_layers: 16, max_tokens: 128, dropout: 0.1, companion: null}
denoiser: {width: 512}
data: {budget: 8192, workers: 2, shuffle: 1000, val_limit: 2000}
train: {steps: 20000, lr: 2e-4, encoder_lr: 2e-5, zero: 1, validate_every: 1000, checkpoint_every: 1000}
out: runs/sentences-best
