"""Every check of a node. why-node, node-health and the sweep all read this table."""

from diagnostics.slurm.node.checks.configuration import CONFIGURATION
from diagnostics.slurm.node.checks.disks import DISKS, UNSEEN_DISKS
from diagnostics.slurm.node.checks.gpu_log import GPU_LOG
from diagnostics.slurm.node.checks.gpu_status import GPU_STATUS
from diagnostics.slurm.node.checks.gpus import GPUS
from diagnostics.slurm.node.checks.hardware import HARDWARE
from diagnostics.slurm.node.checks.kernel import KERNEL
from diagnostics.slurm.node.checks.link_errors import LINK_ERRORS
from diagnostics.slurm.node.checks.links import LINKS
from diagnostics.slurm.node.checks.login import LOGIN
from diagnostics.slurm.node.checks.memory import MEMORY
from diagnostics.slurm.node.checks.mounts import MOUNTS
from diagnostics.slurm.node.checks.munge import KEY_AND_CLOCK
from diagnostics.slurm.node.checks.munged import MUNGED
from diagnostics.slurm.node.checks.network import NETWORK
from diagnostics.slurm.node.checks.scratch import SCRATCH
from diagnostics.slurm.node.checks.scripts import CLOSED_SCRIPTS, SCRIPTS
from diagnostics.slurm.node.checks.slurmd import SLURMD
from diagnostics.slurm.node.checks.strays import STRAYS
from diagnostics.slurm.node.checks.stuck import STUCK_PROCESSES
from diagnostics.slurm.node.checks.users import USERS

# In the order in which an answer lists them. Of two faults with the same cause, the earlier check's is told.
CHECKS = (
    MUNGED,
    KEY_AND_CLOCK,
    SLURMD,
    NETWORK,
    CONFIGURATION,
    HARDWARE,
    GPUS,
    GPU_STATUS,
    GPU_LOG,
    DISKS,
    UNSEEN_DISKS,
    MOUNTS,
    SCRATCH,
    LINKS,
    LINK_ERRORS,
    MEMORY,
    USERS,
    KERNEL,
    STUCK_PROCESSES,
    STRAYS,
    SCRIPTS,
    CLOSED_SCRIPTS,
    LOGIN,
)
