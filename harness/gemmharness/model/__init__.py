"""Calls, tensors, types, domains, requests and verdicts: data only."""
