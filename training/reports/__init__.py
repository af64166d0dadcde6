"""Results as tables, figures and verdicts, written as HTML and JSON or printed."""
