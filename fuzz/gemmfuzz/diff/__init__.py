"""Comparing two targets. `comparison` has the loop, `ledger` judges the bugs, and `bits` the rounding."""
