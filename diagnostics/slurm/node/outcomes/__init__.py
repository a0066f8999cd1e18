"""Finds unfit nodes from how jobs fared on them, without logging in to any."""
