#!/bin/sh
# The stuck program is a grandchild, at the head of a pipeline.
sh -c 'poll_for_input; true' | while read -r line; do echo "$line"; done | tee copy.log
