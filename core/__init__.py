"""Measurements and weight updates, as a library with no configs, run folders or clusters."""
