"""`make bench` and `make load`. Everything runs on loopback."""
