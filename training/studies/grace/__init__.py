"""The GRACE-ICU study (Liu et al., npj Digital Medicine 2025), on any data that can be read."""
