# BERSON as published for NeurIPS: 20 epochs. Its scripts for other data have smaller batches and larger pair weights.
task: {kind: sentences}
encoder: {kind: finetuned, model: google-bert/bert-base-uncased}
method: {kind: berson, pair_weight: 0.1, beam: 64}
data: {train: shards/sentences/train, val: shards/sentences/val, sets: 8, budget: 8192, shuffle: 2500}
train: {steps: 6100, lr: 5e-5, warmup: 0, weight_decay: 0, validate_every: 305}
out: runs/berson
