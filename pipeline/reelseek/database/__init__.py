"""Keep the index: its Lance tables, the root that ties them together, and the one writer."""
