"""The recipes fit their schemas, and start `rank` as tests/ranks_test.py does."""

import os
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml


def manifests():
    return list(yaml.safe_load_all(Path("deploy/kubernetes.yaml").read_text()))


def test_the_manifests_fit_kubernetes_schemas():
    service, job = manifests()
    for manifest in (service, job):
        kubernetes_validate.validate(manifest, "1.32", strict=True)
    job["spec"]["completionmode"] = "Indexed"
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(job, "1.32", strict=True)


def test_the_job_lists_the_names_that_its_pods_get():
    service, job = manifests()
    name, pod = job["metadata"]["name"], job["spec"]["template"]["spec"]
    assert pod["subdomain"] == service["metadata"]["name"]
    assert list(service["spec"]["selector"].values()) == [name]
    assert job["spec"]["completions"] == job["spec"]["parallelism"]
    hosts = ",".join(f"{name}-{i}.{pod['subdomain']}" for i in range(job["spec"]["completions"]))
    [container] = pod["containers"]
    [index] = container["env"]
    assert container["command"] == ["rank", "tensorflow", f"$({index['name']})", hosts, "trainer"]


def test_slurm_starts_a_rank_on_each_node(tmp_path):
    for name, body in {
        "scontrol": 'echo "$3-a"; echo "$3-b"',
        "srun": 'shift; for i in 0 1; do SLURM_PROCID=$i "$@"; done',
        "apptainer": 'shift 3; exec "$@"',
        "rank": 'printf "%s|" "$@"; echo',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_NODELIST": "node"}
    command = ["bash", "deploy/slurm.sbatch", "image.sif", "horovod", "--model_dir=a $b"]
    assert subprocess.check_output(command, env=environment, text=True).splitlines() == [
        f"horovod|{rank}|node-a,node-b|trainer|--model_dir=a $b|" for rank in (0, 1)
    ]


def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", ".github/workflows/ci.yml"], check=True)
