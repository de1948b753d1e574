# After RankTxNet, with its ListMLE loss. The batch and the length of training are our guesses.
task: {kind: sentences}
encoder: {kind: finetuned, model: google-bert/bert-base-uncased}
method: {kind: ranktxnet}
data: {train: shards/sentences/train, val: shards/sentences/val, sets: 16, budget: 16384, shuffle: 2500}
train: {steps: 1500, lr: 5e-3, encoder_lr: 5e-5, weight_decay: 0, validate_every: 150}
out: runs/ranktxnet
