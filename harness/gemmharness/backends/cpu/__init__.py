"""The harness on the host."""
