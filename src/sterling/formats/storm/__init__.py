"""PRISM, JANI and DRN files, which the model checker Storm parses and explores for us."""

SUFFIXES = (".prism", ".nm", ".pm", ".sm", ".ma", ".jani", ".drn")
"""The endings ".sm" and ".ma" are of continuous time, and are listed to get the right error."""
