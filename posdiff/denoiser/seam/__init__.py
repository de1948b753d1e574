"""The seam head: positions from which borders match."""
