"""What a log can tell about policies other than the one that made it."""
