# Positional Diffusion on visual stories; sentences/paper.yaml says which side of the paper it takes.
# With T = 100, alpha-bar ends at 0.36, so training never sees pure noise.
extends: ../sentences/paper.yaml
task: {kind: story}
encoder:
  kind: story
  image: {kind: timm, model: efficientnet_b0, size: 64, strides: [8]}
  text: {kind: text, model: facebook/bart-large, decoder: true, new_layers: 1, pool: first, max_tokens: 128, dropout: 0.1}
method: {timesteps: 100}
data: {train: shards/story/train, val: shards/story/val, sets: 8, budget: 4096, workers: 4}
train: {steps: 50000, validate_every: 1000}
out: runs/story-paper
