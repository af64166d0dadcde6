"""The served models on a site's own outcomes: evaluation, recalibration and monitoring."""
