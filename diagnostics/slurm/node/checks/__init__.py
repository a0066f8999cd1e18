"""One file for each check of a node, with its probe, its parser and its rule. `table.py` lists them."""
