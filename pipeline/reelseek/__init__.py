"""Search untrimmed video with a sentence."""
