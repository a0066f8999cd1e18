"""Failures of real PyTorch (gloo) and Open MPI jobs on three nodes. Model-labelled before any was run.

They need an environment with pytorch and mpi4py, so only the benchmark runs them. node07 has lost /data.
"""

from tests.live.failed.stage import Staged, copy_in

NAME = "pytorch"
TRAIN = """
import ctypes, datetime, os, sys, time
import torch, torch.distributed as dist
if "RANK" not in os.environ:
    os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"])
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=40))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
rank = dist.get_rank()
for step in range(20):
    batch = torch.ones(4, 8)
    if step == 10:
        exec(sys.argv[1])
    loss = model(batch).sum()
    loss.backward()
    print(f"step {step} loss {loss.item():.3f}", flush=True)
"""
SET_UP = """export PATH=/home/env/bin:$PATH OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=eth0
export MASTER_ADDR=$(scontrol show hostnames | head -n 1) MASTER_PORT=$((20000 + SLURM_JOB_ID))
"""
TORCHRUN = "torchrun --nnodes 3 --rdzv-backend c10d --rdzv-endpoint $MASTER_ADDR:$MASTER_PORT"
SOUND, WITH_NODE07 = "-w node[01-03] --mem=900", "-w node[05-07] --mem=900"


def prepare(cluster, environment):
    copy_in(cluster, environment, "/home/env")
    cluster.write("ctl", "/home/train.py", TRAIN)
    for node in cluster.nodes:  # its scripts name the folder that it was made in
        cluster.run(node, f"mkdir -p $(dirname {environment}) /data; ln -s /home/env {environment}")
        if node != "node07":
            cluster.run(node, "mount -t tmpfs data /data; echo 1 >/data/shard")


def train(launcher, fault):
    return f"{SET_UP}{launcher} /home/train.py '{fault}'"


CASES = [
    Staged("trains", None, None, train("srun python", "pass"), SOUND),
    Staged(
        "bad-shape",
        "program-error",
        "job",
        train("srun python", "if rank == 2: batch = torch.ones(4, 7)"),
        SOUND,
        says="rank 2",
    ),
    Staged(
        "bad-shape-torchrun",
        "program-error",
        "job",
        train(f"srun {TORCHRUN}", "if rank == 1: batch = batch.long()"),
        SOUND,
        says="dtype",
    ),
    Staged("rank-crashes", "crash", "job", train("srun -l python", "if rank == 1: ctypes.string_at(0)"), SOUND),
    Staged(
        "rank-crashes-torchrun", "crash", "job", train(f"srun {TORCHRUN}", "if rank == 2: ctypes.string_at(0)"), SOUND
    ),
    Staged(
        "rank-hangs", "network", "unknown", train("srun python", "if rank == 1: time.sleep(50); os._exit(0)"), SOUND
    ),
    Staged(
        "rank-too-large",
        "out-of-memory",
        "job",
        train("srun python", "if rank == 2: x = torch.ones(1 << 28); time.sleep(20)"),
        SOUND,
    ),
    Staged(
        "checkpoint-folder",
        "not-found",
        "job",
        train("srun python", 'if rank == 0: torch.save(batch, "ckpt/last.pt")'),
        SOUND,
    ),
    Staged("built-without-cuda", "program-error", "job", train("srun python", "batch.cuda()"), SOUND),
    Staged("shard-unmounted", "not-found", "node", train("srun python", 'open("/data/shard")'), WITH_NODE07, "node07"),
    Staged(
        "shard-unmounted-torchrun",
        "not-found",
        "node",
        train(f"srun {TORCHRUN}", 'open("/data/shard")'),
        WITH_NODE07,
        "node07",
    ),
    Staged("mpi-slots", "launch", "job", f"{SET_UP}mpirun -np 64 hostname", "-w node04 -n2"),
    Staged(
        "mpi-raises",
        "program-error",
        "job",
        f"{SET_UP}mpirun python -m mpi4py -c 'from mpi4py import MPI; w = MPI.COMM_WORLD; 1 / w.rank; w.Barrier()'",
        "-w node04 -n2 --mem=900",
    ),
]
