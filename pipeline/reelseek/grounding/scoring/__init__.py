"""Score saved predictions, and select among them."""
