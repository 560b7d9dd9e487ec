"""A policy gateway for AI agents' tools. Everything but `__version__` is internal."""

__version__ = "0.1.0"
