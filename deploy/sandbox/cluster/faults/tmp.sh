# shellcheck shell=bash
# Users cannot write to /tmp. Slurm does not notice, and the node fails every job that needs a temporary file.

break_tmp_mode() { on "$1" chmod 755 /tmp; }
mend_tmp_mode() { on "$1" chmod 1777 /tmp; }
