"""check, or affected BASE, with Bazel's graph on standard input."""

import subprocess
import sys
from pathlib import Path

from tools.graph import independence
from tools.graph.graph import Graph


def _git_paths(command: str, *arguments: str) -> list[str]:
    done = subprocess.run(["git", command, "-z", *arguments], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout.split("\0")[:-1]


def main(command: str, base: str = "") -> None:
    graph = Graph.parse(sys.stdin)
    if command == "check":
        sys.exit("\n".join(independence.violations(graph, Path())) or None)
    changed = _git_paths("diff", "--name-only", "--no-renames", base, "--")
    changed += _git_paths("ls-files", "--others", "--exclude-standard")
    for app in graph.affected(changed, [name for name in changed if not Path(name).exists()]):
        print(app)


if __name__ == "__main__":
    main(*sys.argv[1:])
