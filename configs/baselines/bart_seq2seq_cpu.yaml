# After the Re-BART paper's plain baseline, for half an hour on two cores.
extends: rebart_cpu.yaml
method: {kind: bart_seq2seq}
train: {steps: 200, validate_every: 200}
out: runs/bart-seq2seq-cpu
