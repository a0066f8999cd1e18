"""Slurm's commands, their parsers and the typed records. No other code reads what they print."""
