"""The constants of a seam's score, which the kernels share with their twins. Nothing here needs Triton."""

IMPOSSIBLE = -1e4  # the logit of a seam that cannot be
ERROR_FLOOR = 0.05  # added to a squared error before its logarithm
LOGIT_LIMIT = 50.0  # Sinkhorn's logits and scales are kept where their exponentials are finite
SCALE_LIMIT = 60.0
