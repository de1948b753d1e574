# What `make demo` and a bare `deepspeed train.py` run. The test photographs are never trained on.
extends: cpu.yaml
task:
  augment: {crop: 0.3, colour: 0.7}
data: {train: "bundled:train", val: "bundled:val", test: "bundled:test"}
train: {steps: 600, validate_every: 200}
out: runs/demo
