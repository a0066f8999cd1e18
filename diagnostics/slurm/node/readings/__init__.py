"""What several checks read from a host: each file has a probe and its parser.

A probe only reads, and exits non-zero only when it could not. None takes a path or an address: a script finds those in
the host's own slurm.conf, so a gate can allow any argument.
"""
