"""Benchmarks. `make bench` runs them all, and docs/explanation/performance.md has the method and the figures."""
