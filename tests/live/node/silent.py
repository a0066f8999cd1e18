"""A site with the usual equipment, and faults on it that Slurm does not notice. The labels are model-written.

Ethernet ports, mounts, users and processes are real. InfiniBand and EDAC are files in the kernel's layout, and the GPUs
are a stand-in for nvidia-smi.
"""

import shlex
from contextlib import contextmanager
from dataclasses import dataclass

from tests.live.node.staging import install_nvidia_smi, side_by_side, wait_for_state

GPU_NODES = ("node01", "node02", "node03", "node04")
CPU_NODES = ("node05", "node06", "node07", "node08")
IB, EDAC = "/sys/class/infiniband/mlx5_0/ports/1", "/sys/devices/system/edac/mc/mc0"
SCRATCH = "mount -t tmpfs -o size=4m,nr_inodes=200,mode=1777 scratch /scratch"
APPS = """systemd-run -q --collect --unit apps-server bindfs -f /srv/apps /apps
until mountpoint -q /apps; do sleep 0.1; done"""
ETH1 = "ip link add eth1 mtu 9000 type veth peer name veth-switch; ip link set eth1 up; ip link set veth-switch up"
FLAP = "ip link set veth-switch down; ip link set veth-switch up"

# The second port of each kind is uncabled on every node, and one counter has stopped at its top.
EQUIP = f"""set -e
mkdir -p /scratch /apps /srv/apps /srv/class /srv/system
{SCRATCH}
{APPS}
{ETH1}
ip link add eth2 type veth peer name veth-uncabled
for dir in class devices/system; do
  mount --bind /sys/$dir /srv/${{dir#*/}}; mount -t tmpfs -o mode=755 sys /sys/$dir
  for name in net cpu node; do
    [ ! -d /srv/${{dir#*/}}/$name ] || {{ mkdir /sys/$dir/$name; mount --bind /srv/${{dir#*/}}/$name /sys/$dir/$name; }}
  done
done
mkdir -p {IB}/counters {IB}/../2 {EDAC}
cd {IB}; echo '4: ACTIVE' >state; echo '400 Gb/sec (4X NDR)' >rate; echo 255 >counters/link_downed
echo 0 >counters/symbol_error; echo '1: DOWN' >../2/state; echo '10 Gb/sec (4X SDR)' >../2/rate
echo 3 >{EDAC}/ce_count; echo 0 >{EDAC}/ue_count
"""


def equip(cluster):
    def one(node):
        cluster.run(node, EQUIP)
        if node in GPU_NODES:
            install_nvidia_smi(cluster, node)
            cluster.run(node, "for n in 0 1; do touch /dev/nvidia$n; mount --bind /dev/null /dev/nvidia$n; done")

    def configure(host):
        cluster.run(
            host,
            "cd /etc/slurm; sed -i '/^NodeName=node0[123] /s/$/ Gres=gpu:2/' slurm.conf;"
            "sed -i 's/node04/node[01-04]/' gres.conf",
        )
        cluster.run(host, f"systemctl restart {'slurmctld' if host == 'ctl' else 'slurmd'}")

    side_by_side(one, cluster.nodes)
    cluster.grant_journal()
    side_by_side(configure, cluster.nodes)
    configure("ctl")
    cluster.wait_for("ctl", "! sinfo -ho %t | grep -E 'unk|inval'")
    cluster.run("ctl", "scontrol update NodeName=node[01-03] State=RESUME", check=False)
    for node in cluster.nodes:
        wait_for_state(cluster, node, "^idle$")


@dataclass(frozen=True)
class Silent:
    cause: str
    stage: str  # shell, as root on the node
    mend: str
    says: str = ""  # in the finding's summary
    gpu: bool = False


def gpu(cause, settings, says=""):
    return Silent(cause, f'echo "{settings}" >/etc/gpus', "rm /etc/gpus", says, gpu=True)


def file_holds(cause, path, value, says=""):
    return Silent(cause, f"cp {path} /root/was; echo '{value}' >{path}", f"cat /root/was >{path}", says)


def as_unit(line, user="root"):
    return f"systemd-run -q --collect --unit fault --uid {user} {line}"


def stand_in(program, line):
    return f"printf '#!/bin/sh\\n%s\\n' '{line}' >/usr/local/bin/{program}; chmod 755 /usr/local/bin/{program}"


STOP = "systemctl stop fault"
HOG = "python3 -c 'import time; held = b\"x\" * 150_000_000; time.sleep(900)'"
HELD = "until ps -u bob -o rss= | grep -E '[0-9]{6}'; do sleep 0.2; done"

FAULTS = {
    "tmp-mode": Silent("node.tmp-not-writable", "chmod 755 /tmp", "chmod 1777 /tmp", "/tmp"),
    "gpu-ecc": gpu("gpu.ecc", "ecc=2"),
    "mount-not-in-fstab": Silent("node.mount-missing", "umount /scratch", SCRATCH, "/scratch"),
    "ethernet-down": Silent("node.link-down", "ip link set veth-switch down", "ip link set veth-switch up", "eth1"),
    "gpu-gone": gpu("node.gres-count", "gpus=0", "1 of its 2"),
    "gpu-hot": gpu("gpu.slowdown", "heat=Active", "heat"),
    "user-unknown": Silent(
        "node.user-lookup", "cp /etc/passwd /root; sed -i /^alice:/d /etc/passwd", "cp /root/passwd /etc"
    ),
    "scratch-full": Silent("node.disk-full", "cat /dev/zero >/scratch/fill || true", "rm /scratch/fill", "/scratch"),
    "nvlink": gpu("gpu.nvlink", "links=3", "6 NVLinks"),
    "gpu-driver": gpu("node.software-differs", "driver=580.173.02", "580.173.02"),
    "ib-down": file_holds("node.link-down", f"{IB}/state", "1: DOWN", "mlx5_0:1"),
    "ib-rate": file_holds("node.link-degraded", f"{IB}/rate", "100 Gb/sec (1X NDR)", "100 Gb/s"),
    "gpu-reset": gpu("gpu.needs-reset", "action=Reset"),
    "gpu-held": Silent(
        "node.stray-processes",
        f"cp /bin/sleep /tmp/train; echo holder=train >/etc/gpus; {as_unit('/tmp/train 900', 'bob')}",
        f"rm /etc/gpus; {STOP}",
        "a GPU",
        gpu=True,
    ),
    "mtu": Silent("node.link-degraded", "ip link set eth1 mtu 1500", "ip link set eth1 mtu 9000", "MTU"),
    "hung-mount": Silent("node.hung-mount", "systemctl kill -s STOP apps-server", "systemctl kill -s CONT apps-server"),
    "memory-error": file_holds("node.memory-errors", f"{EDAC}/ue_count", "1"),
    "kernel": Silent(
        "node.software-differs",
        stand_in("uname", '[ $1 = -r ] && echo 5.14.0 || /bin/uname "$@"'),
        "rm /usr/local/bin/uname",
        "5.14.0",
    ),
    "memory-held": Silent("node.stray-processes", f"{as_unit(HOG, 'bob')}; {HELD}", STOP, "memory"),
    "ib-errors": Silent(
        "node.link-degraded",
        f"echo 50 >{IB}/counters/symbol_error; "
        + as_unit(
            f"""sh -c 'while sleep 1; do date +%s0 >/sys/class/n; mv /sys/class/n {IB}/counters/symbol_error; done'"""
        ),
        f"{STOP}; echo 0 >{IB}/counters/symbol_error",
        "Errors are rising",
    ),
    "scratch-read-only": Silent("node.disk-read-only", "mount -o remount,ro /scratch", "mount -o remount,rw /scratch"),
    "scratch-noexec": Silent(
        "node.mount-options", "mount -o remount,noexec /scratch", "mount -o remount,exec /scratch"
    ),
    "home-gone": Silent(
        "node.mount-missing",
        "mkdir -p /srv/home; mount --bind /home /srv/home; umount -l /home",
        "mount --bind /srv/home /home; umount /srv/home",
        "/home",
    ),
    "other-uid": Silent(
        "node.user-lookup", "sed -i '/^bob:/s/:x:/:x:3/' /etc/passwd", "sed -i '/^bob:/s/:x:3/:x:/' /etc/passwd", "uid"
    ),
    "flapping": Silent(
        "node.link-degraded",
        f"for n in 1 2 3 4 5 6; do {FLAP}; done",
        f"ip link del eth1; {ETH1}",
        "eth1",
    ),
}


# These were labelled before node-health had been run on any of them.
LATER_FAULTS = {
    "shm-mode": Silent("node.tmp-not-writable", "chmod 755 /dev/shm", "chmod 1777 /dev/shm", "/dev/shm"),
    "scratch-mode": Silent("node.tmp-not-writable", "chown bob /scratch; chmod 700 /scratch", "chmod 1777 /scratch"),
    "no-inodes": Silent("node.disk-full", "touch /scratch/{1..300} || true", "rm /scratch/*", "inodes"),
    "file-server-killed": Silent(
        "node.hung-mount", "systemctl kill -s KILL apps-server; sleep 1", f"umount -l /apps; {APPS}", "/apps"
    ),
    "fstab-mount-gone": Silent(
        "node.mount-missing",
        "echo /srv/apps /apps fuse.bindfs defaults 0 0 >/etc/fstab; systemctl stop apps-server",
        f": >/etc/fstab; {APPS}",
        "/apps",
    ),
    "adapter-gone": Silent("node.link-down", "ip link del eth1", ETH1, "eth1"),
    "no-subnet-manager": file_holds("node.link-down", f"{IB}/state", "2: INIT"),
    "still-flapping": Silent(
        "node.link-degraded",
        f"{FLAP}; {FLAP}; " + as_unit(f"sh -c 'while sleep 2; do {FLAP}; done'"),
        f"{STOP}; ip link del eth1; {ETH1}",
    ),
    "old-passwd": Silent(
        "node.user-lookup", "cp /etc/passwd /root; sed -i -E '/^(alice|bob):/d' /etc/passwd", "cp /root/passwd /etc"
    ),
    "left-by-a-job": Silent(
        "node.stray-processes",
        "runuser -u bob -- sbatch -W -D /tmp -o /dev/null -w $(hostname) "
        f"--wrap {shlex.quote(f'setsid -f {HOG}; sleep 2')}; {HELD}",
        "kill $(pgrep -u bob)",
    ),
    "tmp-read-only": Silent("node.disk-read-only", "mount -t tmpfs -o ro,mode=1777 tmp /tmp", "umount -l /tmp", "/tmp"),
    "failing-dimm": file_holds("node.memory-errors", f"{EDAC}/ce_count", "48211"),
    "gpu-requires-reset": gpu("gpu.needs-reset", "ecc='[GPU requires reset]'"),
    "no-fabric": gpu("gpu.fabric-manager", "fabric='In Progress'"),
    "xid-79": Silent(
        "gpu.fallen-off-bus",
        "echo 'NVRM: Xid (PCI:0000:01:00): 79, pid=1, GPU has fallen off the bus.' | systemd-cat -t kernel; sleep 1",
        "journalctl -q --rotate; sleep 1.1; journalctl -q --vacuum-time=1s; logger mended",
        gpu=True,
    ),
}


@contextmanager
def staged(cluster, faults):
    side_by_side(lambda node: cluster.run(node, faults[node].stage), faults)
    try:
        yield
    finally:
        side_by_side(lambda node: cluster.run(node, faults[node].mend), faults)


def rounds(faults):
    """Each gives two GPU nodes and two others a fault, and leaves the other four sound."""
    left = list(faults)
    while left:
        for_gpus = sorted(left, key=lambda name: not faults[name].gpu)[:2]
        others = [name for name in left if name not in for_gpus and not faults[name].gpu][:2]
        left = [name for name in left if name not in for_gpus + others]
        yield dict(zip(GPU_NODES[1:], for_gpus, strict=False)) | dict(zip(CPU_NODES[1:], others, strict=False))
