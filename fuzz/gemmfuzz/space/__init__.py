"""Arithmetic on calls: boundaries, edits and the order of simplicity."""
