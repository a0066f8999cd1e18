"""The engine that finds known messages in logs, node reasons, pastes and job output."""
