"""The actions of defs.bzl: write base|packages|code|layout ARGUMENT... OUTPUT OUTPUT"""

import json
import sys
from pathlib import Path

from tools.oci import contents, layer, layout


def _installed(location: str) -> Path:
    return Path(Path(location).read_text())


def main(what: str, *arguments: str) -> None:
    *inputs, output, second_output = arguments
    outputs = Path(output), Path(second_output)
    if what == "base":
        layer.write(contents.base(*map(_installed, inputs)), *outputs)
    elif what == "packages":
        layer.write(contents.packages(*map(_installed, inputs[0].split(","))), *outputs)
    elif what == "code":
        layer.write(contents.code(json.loads(Path(inputs[0]).read_text())), *outputs)
    else:
        described, lines = json.loads(Path(inputs[0]).read_text()), Path(inputs[1]).read_text()
        status = dict(line.partition(" ")[::2] for line in lines.splitlines())
        files = list(map(Path, inputs[2].split(",")))
        layout.write(
            described["app"], status, list(zip(files[::2], files[1::2], strict=True)), outputs[0]
        )
        outputs[1].write_bytes(contents.package_list(described["locks"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
