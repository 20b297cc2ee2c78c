"""Runs checkout_test.py. Arguments go to pytest, such as -k sixth."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    runner = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"], "tools/py/run_pytest.py")
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            sys.executable,
            runner,
            Path(__file__).with_name("checkout_test.py"),
            "-s",
            *sys.argv[1:],
        ]
        status = subprocess.run(command, env={**os.environ, "TEST_TMPDIR": scratch}).returncode
    sys.exit(status)
