"""Helpers that tests share. Their fixtures are in tests/conftest.py."""
