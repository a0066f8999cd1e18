"""Why a node is out, and which nodes in service are unfit: checks on the node itself, and their verdict."""
