"""Cleaning, segmenting and encoding posts. No Spark."""
