"""Anteroom's benchmark: `python3 -m bench --help`."""
