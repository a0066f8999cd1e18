"""Updates to a job that would let it start."""
