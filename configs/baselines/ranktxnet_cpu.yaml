# After RankTxNet, for half an hour on two cores.
extends: ranktxnet.yaml
encoder: {model: sentence-transformers/all-MiniLM-L6-v2, pool: mean}
data: {sets: 8}
train: {steps: 1200, lr: 1e-3, encoder_lr: 1e-4, validate_every: 300}
out: runs/ranktxnet-cpu
