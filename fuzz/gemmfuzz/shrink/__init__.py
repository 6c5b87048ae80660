"""Reducing a failure to the simplest case that shows the same bug."""
