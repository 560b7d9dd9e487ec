"""The life of a call, written once for every host. `guard.py` is the place to start.

These coroutines await only the store and the back end, never asyncio itself, so that a
blocking host can drive them too.
"""
