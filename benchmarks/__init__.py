"""`make bench` and `make load`. Every input is synthetic, and everything runs on loopback."""
