"""Scoring a past cohort from files."""
