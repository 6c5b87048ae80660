"""Where tensors go, what they hold, and whether they fit."""
