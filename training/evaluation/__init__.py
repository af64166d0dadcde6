"""Measuring risk models against outcomes, and reporting what was measured."""
