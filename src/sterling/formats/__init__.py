"""Files to and from arrays and tables."""
