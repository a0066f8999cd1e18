"""The handover and the RCA, and the downtime that both of them count."""
