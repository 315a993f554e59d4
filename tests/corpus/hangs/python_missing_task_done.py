#!/usr/bin/python3
"""A consumer skips task_done() for one item and exits, so Queue.join() never returns."""
import corpus
import queue
import threading

items = queue.Queue()


def consume_items():
    while (item := items.get()) is not None:
        print(item)
        items.task_done()


for item in (1, 2, None):
    items.put(item)
threading.Thread(target=consume_items).start()
corpus.mark_root_cause()
items.join()  # root cause
