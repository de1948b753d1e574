# The middle run of `python -m bench.scaling`: best.yaml's model, narrow, on worn photographs that no run sees twice.
extends: best_cpu.yaml
task: {grids: [6x6], piece: 20, erosion: 2, augment: {crop: 0.35, whole: 0.4}}
encoder: {patch: 16, border: {blocks: 4, code: 8}}
data: {train: shards/imagenette/train, val: shards/imagenette/val, budget: 144, workers: 0, val_limit: null}
train: {steps: 400}
out: runs/puzzle-scaling-cpu
