"""push LAYOUT REGISTRY/NAME:TAG [CRANE_FLAG...]: crane, from its lock, with Docker's log-in."""

import os
import sys

if __name__ == "__main__":
    os.execvp("crane", ["crane", "push", *sys.argv[1:]])
