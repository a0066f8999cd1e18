"""Why a job ended as it did, whose fault that was, and what to change."""
