"""Profiles: data files that say what one server's tools mean. Pure once loaded."""
