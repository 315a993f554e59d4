#!/bin/sh
# The script waits while a compiler works.
[ "$HANGTRAP_RUN" = 1 ] && exit
end=$(($(date +%s) + ${CORPUS_SECONDS:-4}))
while [ "$(date +%s)" -le "$end" ]; do
  printf '#include <map>\nstd::map<int, int> table{{1, 2}};\n' | c++ -x c++ -O1 -S -o /dev/null -
done
