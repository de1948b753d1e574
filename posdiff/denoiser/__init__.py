"""Networks that predict clean positions, or the noise, from noisy ones."""
