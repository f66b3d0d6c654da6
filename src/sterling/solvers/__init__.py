"""Exact planning on a finite model."""
