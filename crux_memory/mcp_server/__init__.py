"""A scope's tools over the Model Context Protocol."""

from crux_memory.mcp_server.server import make_server, serve

__all__ = ["make_server", "serve"]
