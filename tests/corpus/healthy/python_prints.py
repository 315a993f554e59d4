#!/usr/bin/python3
"""Its progress would stay in the buffer of sys.stdout."""
import corpus
import time

for step in range(5 * corpus.HEALTHY_SECONDS):
    print("step", step)
    time.sleep(0.2)
