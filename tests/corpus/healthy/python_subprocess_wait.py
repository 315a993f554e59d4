#!/usr/bin/python3
"""It reads the output of a child that sleeps until a known time."""
import corpus
import subprocess

subprocess.run(["sleep", str(corpus.HEALTHY_SECONDS)], capture_output=True, check=True)
