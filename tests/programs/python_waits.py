"""Blocks one thread in each kind of wait. Each thread is named after its wait."""
import concurrent.futures as futures
import importlib
import logging
import multiprocessing.pool
import os
import queue
import sys
import tempfile
import threading
import time


def start_thread(name, function, *arguments, daemon=True):
    thread = threading.Thread(target=function, args=arguments, name=name, daemon=daemon)
    thread.start()
    return thread


def sleep_forever():
    time.sleep(3600)


def hold_lock(lock, acquired):
    with lock:
        acquired.set()
        sleep_forever()


def enter_lock(lock):
    with lock:
        pass


def start_holder_and_waiter(name, lock):
    acquired = threading.Event()
    holder = start_thread(name + "-holder", hold_lock, lock, acquired)
    acquired.wait()
    start_thread(name, enter_lock, lock)
    return holder


def enter_twice():
    repeated_lock = threading.Lock()
    with repeated_lock:
        with repeated_lock:
            pass


def acquire_after_with():
    plain_lock = threading.Lock()
    with plain_lock:
        pass
    plain_lock.acquire()
    plain_lock.acquire()


def wait_on_condition(condition, entered):
    with condition:
        entered.set()
        condition.wait()


def start_condition_threads():
    """The thread in wait() is in a `with` too, but has released the lock."""
    condition, entered = threading.Condition(threading.Lock()), threading.Event()
    start_thread("condition", wait_on_condition, condition, entered)
    entered.wait()
    start_holder_and_waiter("condition-lock", condition)


def start_abandoned_lock_threads():
    lock, may_exit = threading.RLock(), threading.Event()
    exited = threading.Event()
    # The waiter starts first, because a later thread could reuse the owner's ident.
    start_thread("abandoned", lambda: (exited.wait(), lock.acquire()))
    owner = start_thread("exited", lambda: (lock.acquire(), may_exit.wait()))
    may_exit.set()
    owner.join()
    exited.set()
    return owner


def start_future_threads():
    executor = futures.ThreadPoolExecutor(1, "single")
    running, queued = executor.submit(sleep_forever), executor.submit(sleep_forever)
    start_thread("result", running.result)
    start_thread("queued", queued.result)
    start_thread("wait", futures.wait, [running])
    start_thread("as-completed", lambda: list(futures.as_completed([running])))
    pair = futures.ThreadPoolExecutor(2, "pair")
    start_thread("queued-in-pair", [pair.submit(sleep_forever) for _ in range(3)][-1].result)
    start_thread("pool", multiprocessing.pool.ThreadPool(1).apply, sleep_forever)


def start_import_threads():
    with tempfile.TemporaryDirectory() as directory:
        with open(os.path.join(directory, "slow_module.py"), "w") as file:
            file.write("import __main__\n__main__.importing.set()\n__main__.sleep_forever()\n")
        sys.path.insert(0, directory)
        start_thread("import-holder", importlib.import_module, "slow_module")
        importing.wait()
    start_thread("import", __import__, "slow_module")


class Pipeline:
    def __init__(self):
        self.batches = queue.Queue()

    def consume_batch(self):
        self.batches.get()

    def produce_batch(self):
        sleep_forever()


def set_event_later():
    sleep_forever()
    stop_event.set()


def start_other_threads():
    pipeline = Pipeline()
    start_thread("queue", pipeline.consume_batch)
    start_thread("producer", pipeline.produce_batch)
    start_thread("event", lambda: stop_event.wait())
    start_thread("setter", set_event_later)
    start_thread("simple-queue", lambda items: items.get(), queue.SimpleQueue())
    start_thread("semaphore", threading.Semaphore(0).acquire)
    start_thread("barrier", threading.Barrier(2).wait)
    process_lock = multiprocessing.get_context("fork").Lock()
    process_lock.acquire()
    start_thread("process-lock", enter_lock, process_lock)
    start_holder_and_waiter("rlock", logging.StreamHandler().lock)
    start_thread("join", start_holder_and_waiter("lock", threading.Lock()).join)
    start_thread("self", enter_twice)
    start_thread("plain", acquire_after_with)


stop_event, importing = threading.Event(), threading.Event()
start_thread("bystander", sleep_forever, daemon=False)
start_condition_threads()
start_future_threads()
start_import_threads()
start_other_threads()
exited_thread = start_abandoned_lock_threads()
print(exited_thread.native_id, "ready", flush=True)
# At exit the main thread would otherwise first wait for the executors' workers.
threading._threading_atexits.clear()
