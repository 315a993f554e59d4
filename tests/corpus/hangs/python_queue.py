#!/usr/bin/python3
"""A worker waits for an item that is never put, and the interpreter joins it at exit."""
import corpus
import queue
import threading


def consume_item():
    corpus.mark_root_cause()
    queue.Queue().get()  # root cause


threading.Thread(target=consume_item).start()
