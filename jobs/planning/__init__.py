"""Turn a config into work units with cache keys, and check them before any work starts."""
