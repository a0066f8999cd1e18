"""Why a node is out, and whether a resume would hold: probes on the node itself, and their analysis."""
