"""The worked examples of David Silver's course, run and written as one web page."""

from sterling.course.running import run_course

__all__ = ["run_course"]
