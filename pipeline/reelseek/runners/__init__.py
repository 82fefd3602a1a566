"""Where the stages of indexing run."""
