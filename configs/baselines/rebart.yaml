# Re-BART as in its one released script. The length, 20 epochs of NeurIPS, is our guess.
task: {kind: sentences}
encoder: {kind: finetuned, model: facebook/bart-large, max_tokens: 128}
method: {kind: rebart}
data: {train: shards/sentences/train, val: shards/sentences/val, sets: 4, budget: 4096, shuffle: 2500}
train: {steps: 1500, lr: 5e-6, accumulate: 8, warmup: 0, weight_decay: 0, validate_every: 150}
out: runs/rebart
