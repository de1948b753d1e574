# For two cores and few stories: both encoders frozen, and a small, well-regularised denoiser.
# Text only: encoder.image=null. Images only: encoder.text=null.
extends: ../sentences/cpu.yaml
task: {kind: story}
encoder:
  kind: story
  image: {kind: timm, model: resnet18.a1_in1k, size: 128, frozen: true}
  text: {kind: text, model: facebook/bart-base, pool: mean, max_tokens: 96}
  image_scale: 0.3
denoiser: {width: 64, layers: 1, dropout: 0.4}
data: {train: shards/story/train, val: shards/story/val, budget: 3000}
train: {steps: 160, lr: 5e-4, weight_decay: 0.1, validate_every: 40}
out: runs/story-cpu
