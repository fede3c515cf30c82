#!/bin/sh
# Prints each person's share of a bill. Usage: split.sh CENTS PEOPLE
for _ in $(seq "$2"); do
    echo $(($1 / $2))
done
