"""Shapes as users hold them: a file for each format, with `formats` choosing among them by content."""
