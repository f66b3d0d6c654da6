"""PRISM, JANI and DRN files, which the model checker Storm parses and explores for us."""

SUFFIXES = (".prism", ".nm", ".pm", ".sm", ".jani", ".drn")
"""PRISM's ".sm" is for continuous time. It is listed so that such a file gets the right error."""
