# Sort Story's unary model on text and images, with the penultimate layer of VGG-19.
extends: unary.yaml
task: {kind: story}
encoder:
  kind: story
  image: {kind: timm, model: vgg19.tv_in1k, size: 224, frozen: true}
  text: {kind: text, model: facebook/bart-base, pool: mean}
data: {train: shards/story/train, val: shards/story/val}
out: runs/unary-image
