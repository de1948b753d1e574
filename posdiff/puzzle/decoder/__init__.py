"""From seams to finished boards. `refine` is the decoder: it runs `search`, and `rolls` and `confidence` finish it.

`heaps` tells mixed pictures apart, and finds their frames.
"""
