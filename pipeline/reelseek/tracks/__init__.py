"""Hold the ways of searching a video, each behind the protocol in `track`."""
