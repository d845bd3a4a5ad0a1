"""The estimates of latency, by name, with their quantiles. Views need them without Polars."""

LATENCIES = {"latency_median": 0.5, "latency_p95": 0.95}
