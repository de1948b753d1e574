"""Positional Diffusion: the forward process, the sampler, the published denoiser and the one-step baseline."""
