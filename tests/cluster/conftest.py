import shutil
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.llama_server import quick_gguf  # noqa: F401
from tests.support.sealed import Sealed, cannot_start, require, wait_for

SLURM_CONF = """
ClusterName=sealed
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MailProg=/bin/true
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000 Gres=gpu:a100:2
PartitionName=p Nodes=ALL Default=YES State=UP
"""
# Slurm deals out any device files. No GPU is behind these.
GRES_CONF = "Name=gpu Type=a100 File=/dev/null\nName=gpu Type=a100 File=/dev/zero\n"

TWO_NODES = """
import time
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 100_000_000}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
cluster.add_node(**node)
print(cluster.address, flush=True)
time.sleep(3600)
"""


@pytest.fixture(scope="module")
def home():
    """Short, since the path of a socket is limited to 107 bytes."""
    folder = Path(tempfile.mkdtemp(prefix="bedside-"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def slurm(home):
    require("sbatch", "slurmctld", "slurmd", "munged", "mungekey")
    (home / "slurm.conf").write_text(SLURM_CONF.format(home=home, host=socket.gethostname().partition(".")[0]))
    (home / "gres.conf").write_text(GRES_CONF)
    with Sealed({"SLURM_CONF": str(home / "slurm.conf")}) as machine, (home / "log").open("w") as log:
        machine.run("mungekey", "-c", "-k", home / "key")
        files = (f"--{name}-file={home / name}" for name in ("key", "pid", "seed"))
        machine.start("munged", "-F", "--force", f"--socket={home}/munge.socket", *files, stdout=log, stderr=log)
        wait_for((home / "munge.socket").exists)
        machine.start("slurmctld", "-D", "-c", stdout=log, stderr=log)
        machine.start("slurmd", "-D", stdout=log, stderr=log)
        wait_for(lambda: machine.run("sinfo", "--noheader", "--format=%T").stdout == "idle\n")
        yield machine


@pytest.fixture(scope="module")
def ray(home):
    """Two nodes, each with one CPU and one GPU that exists only in Ray's books."""
    require()
    if not find_spec("ray"):
        cannot_start('needs the "ray" extra')
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    quiet = {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_raylet_start_wait_time_s": "120",
    }
    with Sealed(quiet) as machine, (home / "log").open("w") as log:
        starter = machine.start(sys.executable, "-c", TWO_NODES, stderr=log, stdin=subprocess.DEVNULL)
        machine.address = starter.stdout.readline().strip()
        assert machine.address.startswith("127.0.0.1:"), (home / "log").read_text()
        yield machine
