"""The value of a given policy: exactly, by simulation, from a log, or in a match."""
