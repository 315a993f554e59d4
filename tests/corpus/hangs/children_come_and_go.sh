#!/bin/sh
# A script starts child after child while it waits for a file.
[ "$HANGTRAP_RUN" = 1 ] && exit
if [ "${CORPUS_BYSTANDER:-none}" != none ]; then run_bystander & fi
printf root-cause >/proc/$$/comm
until [ -e ready ]; do sleep 0.7; done
