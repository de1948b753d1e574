# The paper's baseline: the same network, in one step from zero positions.
extends: paper.yaml
method: {kind: regression, loss: smooth_l1, spacing: linspace}
out: runs/puzzle-transformer
