"""The many runs of a comparison: what they are, where they run, and how they are kept."""
