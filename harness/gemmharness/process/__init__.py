"""Disposable processes."""
