"""The gpu-external overlay without Kubernetes or GPUs: each pod is a set of namespaces, with the manifests'
command and variables. Run it through test_nodes.py."""

import os
import re
import secrets
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import numpy as np
import psutil
from pyarrow.fs import S3FileSystem

from tests.cluster.manifests import built, pod_templates, prepared, variables
from tests.postgres import postgres
from tests.processes import command_line, eventually
from tests.synthetic import patterns
from tithe import Client, load

HERE, HEAD, CONTROLLER = "10.77.0.1", "10.77.0.2", "10.77.0.3"
MODEL = """
import os, socket, time
from torch import distributed, nn

assert not os.environ.get("PGPASSWORD")

class Slow(nn.Sequential):
    def forward(self, inputs):
        time.sleep(0.25 if self.training else 0)
        return super().forward(inputs)

def build(config, data):
    print("building on", socket.gethostname(), flush=True)
    return Slow(nn.Flatten(), nn.Linear(192, data.classes))

def shared(config, data):
    model, nodes = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(192), nn.Linear(192, data.classes)), [None] * 2

    def hold(module, _):
        if distributed.get_rank() and module[1].num_batches_tracked == 4 and "worker4" not in nodes:
            print("holding rank 1 on", nodes[1], "beside", nodes[0], flush=True)
            time.sleep(3600)

    if distributed.is_initialized():
        distributed.all_gather_object(nodes, socket.gethostname())
        model.register_forward_pre_hook(lambda *call: hold(*call) if distributed.is_initialized() else None)
    return model
"""


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def listening(host, port):
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False


def pod(name, address, command, given, folder):
    """With its own address, processes, /tmp and home."""
    setup = f"""
        read _; hostname {name}; ip link set lo up; ip addr add {address}/24 dev {name}; ip link set {name} up
        mount -t tmpfs none /tmp; mount -t tmpfs none /dev/shm; cd /tmp; echo {{}} > ray_bootstrap_config.yaml
        exec {shlex.join(command)}"""
    image = {
        "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin",
        "HOME": "/tmp",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
    }
    isolated = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with (folder / f"{name}.log").open("a") as log:
        process = psutil.Popen(
            [*isolated, "sh", "-ec", setup], env=image | given, stdin=subprocess.PIPE, stdout=log, stderr=log
        )
    eventually(process.children)
    link = f"to{process.pid}"
    shell(
        f"ip link add {link} type veth peer name {name} netns {process.pid}; "
        f"ip link set {link} master pods up"
    )
    process.stdin.write(b"\n")
    process.stdin.flush()
    return process


def rehearse(folder, password):
    keys = {"AWS_ACCESS_KEY_ID": "tithe", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    secret = "".join(f"{name}={value}\n" for name, value in (keys | {"PGPASSWORD": password}).items())
    objects = built(prepared(folder, secret) / "gpu-external")
    containers = {name: each["spec"]["containers"][0] for name, each in pod_templates(objects).items()}
    given = {name: variables(container, objects) for name, container in containers.items()}
    settings, ray = given["tithe-controller"], objects["RayCluster", "tithe-ray"]["spec"]

    weed = [
        "weed",
        "server",
        "-s3",
        f"-ip={HERE}",
        f"-dir={folder}",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=30",
    ]
    subprocess.Popen(weed, env=os.environ | keys, stderr=(folder / "s3.log").open("w"), cwd=folder)
    eventually(lambda: listening(HERE, 8333))
    s3 = S3FileSystem(
        access_key="tithe",
        secret_key=keys["AWS_SECRET_ACCESS_KEY"],
        endpoint_override=settings["AWS_ENDPOINT_URL"],
        region="us-east-1",
        allow_bucket_creation=True,
    )
    s3.create_dir("tithe")
    rows = patterns(1000)
    np.savez(folder / "rows.npz", x=rows.inputs, y=rows.labels)
    with s3.open_output_stream("tithe/data/rows.npz") as stream:
        stream.write((folder / "rows.npz").read_bytes())

    def ray_pod(name, address, group, kind, *added):
        """The operator adds the token, the head's address and the pod's resources."""
        options = [f"--{key}={value}" for key, value in group["rayStartParams"].items()]
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": settings["RAY_AUTH_TOKEN"]}
        # With no route out, Ray cannot work out its own address.
        command = ["ray", "start", "--block", f"--node-ip-address={address}", *options, *added]
        return pod(name, address, command, given[kind] | token, folder)

    def worker(number):
        joining = ["--address=tithe-ray-head-svc:6379", "--num-cpus=1"]
        return ray_pod(
            f"worker{number}", f"10.77.0.1{number}", ray["workerGroupSpecs"][0], "worker", *joining
        )

    command = containers["tithe-controller"]["command"]
    controller = pod("controller", CONTROLLER, command, settings, folder)  # first, so it must wait for Ray
    ray_pod("head", HEAD, ray["headGroupSpec"], "head", "--head")
    eventually(lambda: listening(CONTROLLER, 8484))
    client = Client(f"http://{CONTROLLER}:8484", settings["TITHE_TOKEN"])
    eventually(client.answers)

    (folder / "code").mkdir()
    (folder / "code/slow.py").write_text(MODEL)
    search = {"space": {"lr": {"low": 0.01, "high": 0.1}}, "trials": 9, "min_epochs": 2, "max_epochs": 18}
    spec = {
        "data": "s3://tithe/data/rows.npz",
        "model": "slow:build",
        "code": str(folder / "code"),
        "search": search,
    }
    study_id = client.submit(
        spec | {"resources": {"gpus": 0}, "final": {"top": 2, "epochs": 12, "race": False}}
    ).id
    eventually(lambda: "for a node" in (client.study(study_id).status or ""))
    workers = {f"worker{number}": worker(number) for number in (1, 2)}

    def finished():
        assert (study := client.study(study_id)).state != "failed", study.error
        return [trial for trial in client.trials(study_id) if trial.state == "succeeded"]

    eventually(lambda: {trial.worker.node for trial in finished()} == set(workers))

    def saved(trial):
        return s3.get_file_info(f"tithe/studies/{study_id}/checkpoints/progress-{trial.number}.pt").is_file

    (victim, *_) = eventually(
        lambda: [trial for trial in client.trials(study_id) if trial.phase == "final" and saved(trial)], 300
    )
    (node,) = re.findall(
        r"building on (\w+)", " ".join(entry["message"] for entry in client.logs(study_id, victim.number))
    )
    workers[node].kill()
    workers["worker3"] = worker(3)
    print(f"killed {node} in trial {victim.number}", flush=True)

    (serve,) = (each for each in controller.children(recursive=True) if "tithe serve" in command_line(each))
    serve.send_signal(signal.SIGTERM)
    assert controller.wait(20) == 0
    pod("controller", CONTROLLER, command, settings, folder)
    eventually(client.answers)

    study, trials = client.wait(study_id, 300), finished()
    assert (study.state, len(trials)) == ("succeeded", study.progress.trials_planned), study.error
    moved = trials[victim.number]
    assert (moved.retries, moved.attempt) == (1, 1)
    assert moved.worker.node != node
    # It carried on from its checkpoint: its sleeps say so.
    assert moved.training_seconds < 0.9 * 12 * 10 * 0.25
    assert (
        np.mean(load(client.download(study_id, folder / "export")).predict(rows.inputs) == rows.labels) > 0.9
    )

    jobs = httpx.get(
        f"http://{HEAD}:8265/api/jobs/",
        headers={"Authorization": f"Bearer {settings['RAY_AUTH_TOKEN']}"},
        trust_env=False,
    )
    told = jobs.raise_for_status().text + str(client.logs(study_id))
    hidden = [password, keys["AWS_SECRET_ACCESS_KEY"], settings["TITHE_TOKEN"], settings["RAY_AUTH_TOKEN"]]
    assert [each for each in hidden if each in told] == []
    client.delete(study_id)
    assert not s3.get_file_info(f"tithe/studies/{study_id}/code.zip").is_file

    def lose(node):
        workers[node].kill()
        worker(4)

    rehearse_ranks(client, spec | {"model": "slow:shared"}, lose)

    unshared = {name: value for name, value in settings.items() if name != "TITHE_STORAGE"}
    assert pod("refused", "10.77.0.4", command, unshared, folder).wait(60) == 2
    assert "TITHE_STORAGE" in (folder / "refused.log").read_text()
    print("nodes:", [trial.worker.node for trial in trials])


def rehearse_ranks(client, spec, lose):
    """Each node has one CPU, so a trial's two ranks are on two nodes. One goes in a promoted trial."""

    def submit(workers):
        space = spec["search"]["space"] | {"optimizer": "sgd", "batch_size": 64}
        search = {"algorithm": "hyperband", "trials": 2, "min_epochs": 1, "max_epochs": 2, "eta": 2}
        sections = {"search": search | {"space": space}, "subset": {"selector": "glister", "fraction": 0.25}}
        sections |= {"resources": {"gpus": 0, "workers": workers, "parallel": 1}, "final": {"top": 0}}
        return client.submit(spec | sections).id

    def ended(study_id):
        assert (study := client.wait(study_id, 300)).state == "succeeded", study.error
        return list(client.trials(study_id))

    def held():
        assert (study := client.study(study_id)).active, study.error
        return re.search(r"holding rank 1 on (\w+) beside (\w+)", str(client.logs(study_id)))

    study_id = submit(workers=2)
    second, first = eventually(held, 300).groups()
    assert second != first
    lose(second)
    shared, alone = ended(study_id), ended(submit(workers=1))
    assert [(each.worker.ranks, each.start_epoch, each.retries) for each in shared] == [
        (2, 0, 0),
        (2, 0, 0),
        (2, 1, 1),
    ]
    np.testing.assert_allclose(
        *([each.validation_loss for each in run] for run in (shared, alone)), rtol=1e-3
    )


def main(folder):
    names = {
        HERE: "postgres.example s3.example",
        HEAD: "tithe-ray-head-svc",
        "127.0.0.1": f"localhost {socket.gethostname()}",
    }
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for address, name in names.items()))
    shell(f"""
        ip link set lo up; ip link add pods type bridge; ip addr add {HERE}/24 dev pods; ip link set pods up
        mount --bind {folder}/hosts /etc/hosts""")
    os.environ |= {"no_proxy": "*", "AWS_EC2_METADATA_DISABLED": "true"}
    with postgres(HERE, 5432) as url:
        rehearse(folder, urlsplit(url).password)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
