"""Search every sampled frame, by TF-PRVR."""
