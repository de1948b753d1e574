"""One evaluator for every task and method, and what is made of its results."""
