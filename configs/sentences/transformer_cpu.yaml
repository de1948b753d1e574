# paper_cpu.yaml without diffusion: the same network and training, in one step from zero positions.
extends: paper_cpu.yaml
method: {kind: regression, loss: smooth_l1, spacing: linspace}
out: runs/sentences-transformer-cpu
