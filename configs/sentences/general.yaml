# The first stage of the shipped `text`, on the mix that `python -m bench.text_mix` makes.
extends: cpu.yaml
encoder: {max_tokens: 40, companion: {max_tokens: 40}}
rerank:
  kind: likelihood
  revision: 93efa2f097d58c2a74874c7e644dbc9b0cee75a2
  max_tokens: 40
  work: 4000
  work_per_pair: 24
  weight: 5
  prior: 1.4
data: {train: shards/mix/train, val: shards/mix/val, budget: 1200, cache: false}
train: {steps: 2500, global_budget: 2400, warmup: 0.03, validate_every: 625, checkpoint_every: 125}
out: runs/sentences-general
