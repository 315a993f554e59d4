#!/usr/bin/python3
"""The main thread waits for the future of a task that sleeps and prints."""
import corpus
import concurrent.futures
import time


def download_parts():
    for part in range(5 * corpus.HEALTHY_SECONDS):
        print("downloaded part", part, flush=True)
        time.sleep(0.2)


concurrent.futures.ThreadPoolExecutor(2).submit(download_parts).result()
