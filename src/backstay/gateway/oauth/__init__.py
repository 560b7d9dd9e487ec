"""OAuth on both sides: callers who bring a provider's JWT, and servers that want one of us."""
