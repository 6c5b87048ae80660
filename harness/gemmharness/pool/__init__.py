"""The parent's side of the workers."""
