"""The prolonged-stay study: the paper's five models, and the choice of the one to serve."""
