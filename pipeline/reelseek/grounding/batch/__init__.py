"""Ground a file of requests, and save the predictions."""
