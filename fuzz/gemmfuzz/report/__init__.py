"""One HTML page about a corpus."""
