"""The page and the HTTP API of `reelseek serve`."""
