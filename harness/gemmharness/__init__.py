"""Runs one case on a target and judges it. Private to gemmfuzz."""
