# For any English text: one pass over the mix that `python -m bench.text_mix` makes.
extends: cpu.yaml
encoder: {max_tokens: 40, companion: {max_tokens: 40}}
data: {train: shards/mix/train, val: shards/mix/val, budget: 1200, cache: false}
train: {steps: 3000, warmup: 0.03, validate_every: 500, checkpoint_every: 250}
out: runs/sentences-general
