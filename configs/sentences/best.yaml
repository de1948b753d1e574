# The recipe of best_cpu.yaml at `base`, with one large language model, for GPUs.
extends: best_cpu.yaml
encoder: {model: FacebookAI/roberta-large, tuned_layers: 16, max_tokens: 128, dropout: 0.1, companion: null}
method: {size: base, layers: null}
data: {budget: 8192, workers: 2, shuffle: 1000, val_limit: 2000}
train: {steps: 20000, global_budget: 32768, lr: 1e-4, encoder_lr: 2e-5, zero: 1, validate_every: 1000, checkpoint_every: 1000}
out: runs/sentences-best
