"""The changes that drainbot can make to a Slurm cluster."""

from diagnostics.slurm.actions.drain import DRAIN
from diagnostics.slurm.actions.reboot import REBOOT
from diagnostics.slurm.actions.reconfigure import RECONFIGURE
from diagnostics.slurm.actions.release import RELEASE
from diagnostics.slurm.actions.restart import RESTART_MUNGED, RESTART_SLURMD
from diagnostics.slurm.actions.resume import RESUME
from diagnostics.slurm.actions.testing.action import TEST

ACTIONS = {
    action.id: action for action in (RESUME, TEST, DRAIN, RESTART_SLURMD, RESTART_MUNGED, REBOOT, RECONFIGURE, RELEASE)
}
