"""Running a case again: under other algorithms, to confirm it, or from the corpus."""
