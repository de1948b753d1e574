# What `make demo` and a bare `deepspeed train.py` run: slot diffusion, with no search. Clean pieces need hardly any
# training, so these are eroded. The test puzzles are crops of photographs that are never trained on.
extends: best_cpu.yaml
task:
  grids: [6x6, 8x8]
  erosion: 2
  augment: {crop: 0.3, oblong: 0.2, colour: 0.7}
data: {train: "bundled:train", val: "bundled:val", test: "bundled:crops", budget: 300, val_limit: 20}
train: {steps: 400, validate_every: 400, test_untrained: true}
out: runs/demo
