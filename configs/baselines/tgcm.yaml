# After TGCM. Its sizes are not known to us, and frozen word vectors of BERT stand in for GloVe.
task: {kind: sentences}
encoder: {kind: lstm, model: google-bert/bert-base-uncased, width: 256, bidirectional: true}
method: {kind: tgcm}
data: {train: shards/sentences/train, val: shards/sentences/val, sets: 16, budget: 16384, shuffle: 2500}
train: {steps: 6000, lr: 1e-4, weight_decay: 0, validate_every: 300}
out: runs/tgcm
