#!/bin/sh
set -e
# Without a runfiles tree of its own, this program is data of another and shares that one's.
if [ -d "$0.runfiles" ]; then RUNFILES_DIR="$0.runfiles"; fi
RUNFILES_DIR=$(cd "${RUNFILES_DIR:?cannot find the runfiles of $0}" && pwd)
root="$RUNFILES_DIR/%workspace%"
environment=$(cat "$root/%environment%")
unset PYTHONHOME RUNFILES_MANIFEST_FILE RUNFILES_MANIFEST_ONLY
export RUNFILES_DIR PYTHONPATH="$root" PYTHONSAFEPATH=1 PYTHONNOUSERSITE=1 PYTHONUTF8=1
export PATH="$environment/venv/bin:$environment/conda/bin:$PATH"
exec "$environment/venv/bin/python" "$root/%main%" "$@"
