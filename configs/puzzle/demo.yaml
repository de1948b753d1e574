# What `make demo` and a bare `deepspeed train.py` run. Clean pieces need hardly any training, so these are eroded.
# The test puzzles are crops of photographs that are never trained on.
extends: cpu.yaml
task:
  grids: [6x6, 8x8]
  erosion: 2
  augment: {crop: 0.3, colour: 0.7}
data: {train: "bundled:train", val: "bundled:val", test: "bundled:crops"}
train: {steps: 600, validate_every: 600, test_untrained: true}
out: runs/demo
