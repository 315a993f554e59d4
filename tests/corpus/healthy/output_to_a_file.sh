#!/bin/sh
# The script sends the program's progress to a file.
row_of_dots >run.log 2>&1
