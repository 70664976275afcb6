"""undive in the browser: `serve` on this machine, and `serve_space` for the public."""

from .server import serve, serve_space

__all__ = ["serve", "serve_space"]
