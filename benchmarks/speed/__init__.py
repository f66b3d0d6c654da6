"""How fast Sterling is."""
