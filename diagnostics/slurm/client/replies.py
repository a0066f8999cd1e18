"""Slurm's clients exit 1 whatever went wrong, so a failure is told by its text."""

import re

from diagnostics.errors import CannotAnswer
from diagnostics.transport.commands import Output

_DOWN = r"Unable to contact slurm controller|controller in standby mode"
_SLOW = r"Socket timed out|^no answer in"
_FAILURES = {
    r"(sinfo|squeue|scontrol|sacct|sacctmgr|sprio): (command )?not found": (
        "Slurm's commands were not found; name a login host (--ssh, or ssh in the settings), or set slurm_bin."
    ),
    r"Could not establish a configuration source|Unable to process configuration file": (
        'The login host has no usable slurm.conf ("{said}"); run sinfo there to see why.'
    ),
    r"Munge (en|de)code failed|[Aa]uthentication (error|credential)|Zero Bytes were": (
        'Slurm did not accept the login host\'s credentials ("{said}"); check munged and the clock there and on the '
        "controller."
    ),
    _DOWN: "slurmctld is not answering; run systemctl status slurmctld on the controller.",
    _SLOW: "slurmctld is not answering in time; try again, and check its load with sdiag or its log.",
    r"Access/permission denied": (
        "Slurm hides this from drainbot's account (PrivateData); give the account AdminLevel=Operator."
    ),
}


def require(output: Output) -> Output:
    """The output if its command succeeded, and otherwise CannotAnswer with the cause and the next step."""
    if output.ok:
        return output
    for pattern, sentence in _FAILURES.items():
        if match := re.search(pattern, output.stderr):
            raise CannotAnswer(sentence.format(said=match[0]))
    raise CannotAnswer(f"{output.source} failed ({output.why}); try again, or run drainbot check.")


def controller_is_silent(output: Output) -> bool:
    return not output.ok and bool(re.search(f"{_DOWN}|{_SLOW}", output.stderr))
