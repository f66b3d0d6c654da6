"""The forms in which users give a problem, turned into one type."""
