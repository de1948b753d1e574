"""What the borders of pieces say of their seams. Each step can be read and called alone:

borders (from strips) -> candidates -> probabilities (by sinkhorn) -> turns -> layout (by springs)

`head` joins the steps into a denoiser, `pairs` into slot diffusion's pair term, and `losses` trains them. `places`
guesses where each piece lies. `shortlists` finds a large puzzle's candidates. `blocks` joins pieces with no frame.
`adjacency` is what a decoder gets of all this.
"""
