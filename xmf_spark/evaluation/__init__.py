"""Splits, metrics, the paper's studies and the report. Nothing here needs Spark."""
