#!/bin/sh
# Installed as ENVIRONMENT/compilers/gcc and g++. What it builds holds no path of this machine.
here=$(dirname "$0")
environment=$(dirname "$here")
# uv unpacks a package's source into a folder of a random name, which ends in /src.
exec "$environment/conda/bin/$(basename "$0")" "$@" -specs="$here/specs" -g0 -s \
    -ffile-prefix-map="$environment=environment" -ffile-prefix-map="${PWD%/src/build/*}=source"
