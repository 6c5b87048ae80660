"""The oracle for a function with declared tensors: it must not care where they lie.

A case is run, and then its *twin*: the same values in a small, packed call. `judging` is the way in.
"""
