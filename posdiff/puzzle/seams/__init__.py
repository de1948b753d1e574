"""The seam solver. Each step can be read and called alone:

borders (from strips) -> candidates -> probabilities (by sinkhorn) -> turns -> layout (by springs) -> board

`head` joins the middle steps into a denoiser, and `losses` trains them. `places` guesses where each piece lies.
`shortlists` finds a large puzzle's candidates. A board is finished by `search`, `rolls` and `confidence`.
`blocks` joins pieces with no frame given, from which `heaps` tells pictures apart and finds their frames.
"""
