"""The run folder: its work plan, results, lock and progress."""
