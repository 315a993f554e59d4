"""A consumer clears its event after it has drained the queue, and so can discard the producer's last signal."""

import collections
import threading
import time

ITEM_COUNT = 5
items: collections.deque[int] = collections.deque()
items_lock = threading.Lock()
has_items = threading.Event()


def consume_items() -> None:
    consumed_count = 0
    while consumed_count < ITEM_COUNT:
        has_items.wait()
        with items_lock:
            consumed_count += len(items)
            items.clear()
        has_items.clear()


consumer = threading.Thread(target=consume_items)
consumer.start()
for item in range(ITEM_COUNT):
    time.sleep(0.002)
    with items_lock:
        items.append(item)
    has_items.set()
consumer.join()
