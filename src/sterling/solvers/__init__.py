"""Exact planning on a finite model.

`methods` improve values, and `criteria` prove how far those values can be from optimal.
"""
