"""Serves gcp-storage-emulator on a loopback port, with one empty bucket, until its input closes."""

import logging
import os
import sys

from gcp_storage_emulator.server import create_server

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    port, bucket = sys.argv[1:]
    create_server("127.0.0.1", int(port), in_memory=True, default_bucket=bucket).start()
    print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)
