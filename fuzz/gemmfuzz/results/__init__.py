"""Exit statuses and JUnit XML."""
