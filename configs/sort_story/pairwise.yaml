# Sort Story's pairwise model on text, with the hinge loss.
extends: unary.yaml
method: {kind: pairwise}
out: runs/pairwise
