"""The two papers, rebuilt on any data that can be read."""
