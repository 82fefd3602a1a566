"""Finding videos and feature files, and reading them."""
