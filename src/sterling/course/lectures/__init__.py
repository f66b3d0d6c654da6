"""A module for each lecture. Its examples compute with public names only."""
