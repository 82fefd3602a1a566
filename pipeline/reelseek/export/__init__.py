"""Write results as files: tables of hits, and clips."""
