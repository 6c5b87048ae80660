"""Records of failures, and their words. Nothing here runs a case."""
