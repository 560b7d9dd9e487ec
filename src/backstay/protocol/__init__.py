"""Strict JSON, MCP messages, and line and SSE framing. No I/O."""
