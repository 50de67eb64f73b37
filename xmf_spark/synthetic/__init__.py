"""Synthetic tables with planted tastes."""
