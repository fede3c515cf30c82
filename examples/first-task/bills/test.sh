#!/bin/sh
# The shares must add up to the bill.
for people in 1 2 3 7; do
    paid=$(sh split.sh 1000 "$people" | awk '{ sum += $1 } END { print sum }')
    if [ "$paid" != 1000 ]; then
        echo "FAIL: $people people paid $paid of 1000"
        exit 1
    fi
done
echo "PASS: every bill adds up"
