"""A module for each lecture, which reads as its page does."""
