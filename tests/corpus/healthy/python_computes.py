#!/usr/bin/python3
"""A long computation in the interpreter."""
import corpus

while corpus.is_before_deadline():
    for _ in range(3_000_000):
        pass
