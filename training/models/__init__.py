"""Nomograms over whole tables, and what a model file says of where it came from."""
