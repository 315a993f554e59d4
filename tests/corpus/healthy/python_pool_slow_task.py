#!/usr/bin/python3
"""One task of a process pool sleeps while the other workers are idle."""
import corpus
import multiprocessing
import time

with multiprocessing.Pool(3) as pool:
    pool.map(time.sleep, [0, corpus.HEALTHY_SECONDS, 0])
