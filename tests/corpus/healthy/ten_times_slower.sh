#!/bin/sh
# One run takes ten times as long as the others.
if [ "$HANGTRAP_RUN" = 1 ]; then sleep 0.4; else sleep 4; fi
