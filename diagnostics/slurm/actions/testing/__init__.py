"""The action `test`: a node runs a job behind a reservation, and goes back to users only if that passes."""
