"""Judgements of what is risky, made without running anything."""
