#!/usr/bin/python3
"""A logging handler joins a thread that logs through the same handler."""
import corpus
import logging
import threading


def upload_record():
    corpus.mark_root_cause()
    logging.error("upload failed")  # root cause


class UploadHandler(logging.Handler):
    def emit(self, record):
        uploader = threading.Thread(target=upload_record)
        uploader.start()
        uploader.join()  # root cause


logging.getLogger().addHandler(UploadHandler())
corpus.mark_root_cause()
logging.error("disk full")
