"""Stays as rows: their features and assessments, and the cohorts and splits made of them."""
