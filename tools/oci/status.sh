#!/bin/sh
# What --config=stamp writes into an image's labels.
echo "STABLE_COMMIT $(git describe --always --dirty --abbrev=40 --exclude='*')"
# Without any user name and password in the address.
echo "STABLE_SOURCE $(git remote get-url origin 2>/dev/null | sed 's|//[^/]*@|//|')"
