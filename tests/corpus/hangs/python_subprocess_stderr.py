#!/usr/bin/python3
"""The parent reads a child's stdout to the end, while the child is blocked on its full stderr pipe."""
import corpus
import os
import subprocess
import sys

corpus.mark_root_cause()
if sys.argv[1:] == ["child"]:
    os.write(2, bytes(1 << 21))  # root cause
else:
    child = subprocess.Popen([sys.executable, __file__, "child"], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                             env={**os.environ, "CORPUS_BYSTANDER": "none"})
    child.stdout.read()  # root cause
