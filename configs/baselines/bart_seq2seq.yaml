# After the Re-BART paper's plain baseline, which shares that system's trainer.
extends: rebart.yaml
method: {kind: bart_seq2seq}
out: runs/bart-seq2seq
