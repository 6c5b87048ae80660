"""A user's own kernel as a target. Importing `declaration` or `cuda` loads no framework."""
