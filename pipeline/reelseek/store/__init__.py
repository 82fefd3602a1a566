"""The index on disk: Lance tables, the root that ties them together, and the one writer."""
