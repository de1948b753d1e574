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
    drafts: true
    companion: {model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 48, tuned_layers: 2, joint: true}
  image_scale: 0
  optional: true
method: {kind: slot_diffusion, size: tiny, layers: 2, empty_share: 1, steps: 3}
rerank:
  kind: likelihood
  model: HuggingFaceTB/SmolLM2-360M
  revision: f8027fd0eaeea54caa13c31d31b9fdc459c38b49
  max_tokens: 40
  proposals: 16
  work: 4000
  weight: 6
  prior: 0.45
  colours: 0.5
  choice: nearest
  precision: auto
data: {train: shards/books/train, val: shards/books/val, val_limit: 64, budget: 1600, workers: 0, shuffle: 4000}
train: {steps: 100, lr: 1e-4, encoder_lr: 2e-5, warmup: 0.1, validate_every: 100, checkpoint_every: 100}
init: text
init_only: [encoder.parts.text=encoder, network, pairs.roles, pairs.onward, pairs.open, pairs.offset]
out: runs/story-general
