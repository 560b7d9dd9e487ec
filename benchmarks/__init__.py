"""Backstay beside other proxies. docs/performance.md has the method; `run.py` starts it."""
