# The weights that posdiff.load("story") opens, from the tables that `python -m bench.picture_books` makes.
task: {kind: story}
encoder:
  kind: story
  image: {kind: timm, model: vit_small_patch14_dinov2.lvd142m, size: 112, frozen: true}
  text:
    kind: text
    model: facebook/bart-base
    max_tokens: 48
    tuned_layers: 2
    joint: true
    pool: both
    companion: {model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 48, tuned_layers: 2, joint: true}
  image_scale: 0
  optional: true
method: {kind: slot_diffusion, size: tiny, layers: 2, empty_share: 1, passes: 1, steps: 1}
rerank:
  kind: likelihood
  revision: 93efa2f097d58c2a74874c7e644dbc9b0cee75a2
  max_tokens: 40
  proposals: 24
  work: 4000
  work_per_pair: 32
  weight: 5
  prior: 0.5
  precision: auto
data: {train: shards/books/train, val: shards/books/val, budget: 1600, workers: 0, shuffle: 4000}
train: {steps: 400, lr: 5e-4, encoder_lr: 6e-5, warmup: 0.1, validate_every: 100, checkpoint_every: 100}
init: text
init_only: encoder.parts.text=encoder
out: runs/story-general
