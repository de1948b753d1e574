# Sort Story's pairwise model on text and images.
extends: unary_image.yaml
method: {kind: pairwise}
out: runs/pairwise-image
