"""Research tables to `Chart`s, and the fitting and evaluation of models on them."""
