"""The one interaction loop, and its adapters."""
