"""Find the videos and feature files that the user names, and recognise their content."""
