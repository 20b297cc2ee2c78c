"""Puts layers together as an OCI image layout."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tools.oci.contents import USER

_MEDIA = "application/vnd.oci.image."
_PATH = ("/usr/local", "/opt/environment/venv", "/opt/environment/conda", "/opt/system", "/usr")
_VARIABLES = {
    "PATH": ":".join(f"{prefix}/bin" for prefix in _PATH),
    "HOME": "/tmp",
    "RUNFILES_DIR": "/app",
    "PYTHONPATH": "/app/trainyard",
    "PYTHONSAFEPATH": "1",
    "PYTHONNOUSERSITE": "1",
    "PYTHONUTF8": "1",
    "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
    # Where container runtimes put the host's GPU driver.
    "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64:/usr/lib/x86_64-linux-gnu",
    "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
}


def _settings(app: str, status: Mapping[str, str]) -> dict[str, Any]:
    variables = dict(_VARIABLES)
    labels = {
        "title": f"trainyard/{Path(app).name}",
        "source": status.get("STABLE_SOURCE") or f"//{app}",
    }
    if commit := status.get("STABLE_COMMIT"):
        labels["revision"] = variables["TRAINYARD_COMMIT"] = commit
    return {
        "User": f"{USER}:{USER}",
        "WorkingDir": "/work",
        "Entrypoint": ["/usr/local/bin/trainer"],
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "Labels": {f"org.opencontainers.image.{name}": value for name, value in labels.items()},
    }


def write(
    app: str, status: Mapping[str, str], layers: Sequence[tuple[Path, Path]], folder: Path
) -> None:
    """Each layer is its archive and its description."""
    blobs = folder / "blobs/sha256"
    blobs.mkdir(parents=True)

    def descriptor(kind: str, digest: str) -> dict[str, Any]:
        return {
            "mediaType": _MEDIA + kind,
            "digest": f"sha256:{digest}",
            "size": (blobs / digest).stat().st_size,
        }

    def blob(kind: str, value: Any) -> dict[str, Any]:
        content = json.dumps(value, sort_keys=True).encode()
        digest = hashlib.sha256(content).hexdigest()
        (blobs / digest).write_bytes(content)
        return descriptor(kind, digest)

    digests = [json.loads(description.read_text()) for _, description in layers]
    for (archive, _), known in zip(layers, digests, strict=True):
        os.link(archive, blobs / known["digest"])
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{known['diff_id']}" for known in digests]}
    platform = {"architecture": "amd64", "os": "linux"}
    config = blob(
        "config.v1+json", {**platform, "rootfs": rootfs, "config": _settings(app, status)}
    )
    parts = [descriptor("layer.v1.tar+gzip", known["digest"]) for known in digests]
    listed = {
        "schemaVersion": 2,
        "mediaType": f"{_MEDIA}manifest.v1+json",
        "config": config,
        "layers": parts,
    }
    name = f"trainyard/{Path(app).name}:latest"
    names = {
        "org.opencontainers.image.ref.name": "latest",
        "io.containerd.image.name": f"localhost/{name}",
    }
    paths = [f"blobs/{part['digest'].replace(':', '/')}" for part in (config, *parts)]
    for file, value in {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}index.v1+json",
            "manifests": [
                blob("manifest.v1+json", listed) | {"annotations": names, "platform": platform}
            ],
        },
        # What `docker load` reads, unless it keeps its images in containerd.
        "manifest.json": [
            {"Config": paths[0], "Layers": paths[1:], "RepoTags": [f"localhost/{name}"]}
        ],
    }.items():
        (folder / file).write_text(json.dumps(value))
