"""Run work on Ray. Only `executor` and `session` may be imported before Ray is wanted."""
