"""Executors that run a sweep's work units: locally, on Ray or on Slurm."""
