"""Sets, solutions, grids, errors, limits, and the contracts of a task and a method. It never imports torch."""
