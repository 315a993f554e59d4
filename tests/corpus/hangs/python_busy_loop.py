#!/usr/bin/python3
"""A retry loop counts its attempts, and its exit condition never holds."""
import corpus

corpus.mark_spinning_root_cause()
responses = []
attempt_count = 0
while not responses: attempt_count += 1  # root cause
