# The weights that posdiff.load("shreds") opens: simulated shreds of printed and drawn pages, at about 150 dpi.
task:
  kind: puzzle
  grids: [1x16]
  piece: 192x44
  resize: false
  augment: {native: 1, zoom: 1.4, pieces: [192x44, 192x44, 192x36, 192x52, 192x24], shredded: 0.93}
method: {kind: shreds}
data: {train: [shards/papers/train, "bundled:typed", "bundled:drawn"], weights: [4, 4, 1], budget: 64}
train: {steps: 3200, optimiser: muon, lr: 3e-3, ema: 0.99, log_every: 100, validate_every: 1000}
out: runs/shreds
