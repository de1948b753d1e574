# The first stage of the shipped `puzzle`: general.yaml, with the seam head's border encoder to start from.
extends: general.yaml
data: {weights: [26, 36, 8, 11, 1, 14, 4]}
init: puzzle-0.2
init_only: encoder
out: runs/puzzle-general-tuned
