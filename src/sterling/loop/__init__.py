"""The one interaction loop, and the learner that runs on it."""
