"""Figures and remarks in a clinician's words. Each risk's own are in its `wording` module."""
