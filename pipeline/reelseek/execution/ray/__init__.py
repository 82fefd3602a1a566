"""Run work on Ray. Only `session` may be imported before Ray is wanted."""
