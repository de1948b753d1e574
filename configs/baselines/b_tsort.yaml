# B-TSort as published: batches of 32 pairs, and as many steps as three epochs of NeurIPS's pairs.
task: {kind: sentences}
encoder: {kind: finetuned, model: google-bert/bert-base-uncased, max_tokens: 52}
method: {kind: b_tsort, pairs: 1}
data: {train: shards/sentences/train, val: shards/sentences/val, sets: 32, budget: 65536, shuffle: 2500}
train: {steps: 8400, lr: 5e-5, warmup: 0, weight_decay: 0}
out: runs/b-tsort
