# The recipe of sentences/best.yaml beside a frozen vision transformer, for GPUs and VIST-sized data.
extends: ../sentences/best.yaml
task: {kind: story}
encoder:
  kind: story
  image: {kind: timm, model: vit_base_patch16_clip_quickgelu_224.openai, size: 224, frozen: true}
  text: {kind: text, model: FacebookAI/roberta-large, tuned_layers: 16, joint: true, pool: both, dropout: 0.1, drafts: true}
data: {train: shards/story/train, val: shards/story/val, budget: 4096, workers: 6}
out: runs/story-best
