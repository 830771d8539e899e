"""Probes that measure a model's current year and its training cutoff."""
