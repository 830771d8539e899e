"""Split an experiment's config into work units, run them, and store their result rows."""
