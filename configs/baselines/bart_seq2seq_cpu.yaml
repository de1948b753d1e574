# After the Re-BART paper's plain baseline, for half an hour on two cores.
extends: rebart_cpu.yaml
method: {kind: bart_seq2seq}
data: {val_limit: 60}
train: {steps: 600, lr: 1e-4, warmup: 0.05, validate_every: 600}
out: runs/bart-seq2seq-cpu
