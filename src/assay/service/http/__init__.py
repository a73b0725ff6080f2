"""The HTTP side of the service: the server, its middleware and its routes."""
