#!/usr/bin/python3
"""Its progress is logged at WARNING level."""
import corpus
import logging
import time

for batch in range(5 * corpus.HEALTHY_SECONDS):
    logging.warning("processed batch %d", batch)
    time.sleep(0.2)
