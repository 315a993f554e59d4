#!/usr/bin/python3
"""The main thread acquires a Lock twice, and a Timer thread releases it."""
import corpus
import threading

finished = threading.Lock()
finished.acquire()
threading.Timer(corpus.HEALTHY_SECONDS, finished.release).start()
finished.acquire()
