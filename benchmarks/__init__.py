"""chromaseg beside its peers, on the same real scans and threads: `python -m benchmarks DATA`."""
