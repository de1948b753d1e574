# Slot diffusion on paper_cpu.yaml's faces: one model for the paper's four grids, in twenty minutes of one core.
task:
  kind: puzzle
  grids: [6x6, 8x8, 10x10, 12x12]
  augment: {flip: 0.5}
encoder: {kind: piece}
method: {kind: slot_diffusion, size: tiny}
data: {train: shards/faces/train, val: shards/faces/val, budget: 432, val_limit: 100}
train: {steps: 1500, optimiser: muon, lr: 1.2e-2, lr_width: 64, validate_every: 1500, checkpoint_every: 250}
out: runs/puzzle-best-cpu
