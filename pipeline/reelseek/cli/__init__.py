"""The `reelseek` command: a thin caller of the Python API."""
