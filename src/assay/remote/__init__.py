"""The HTTP API's bodies, and the client's connection to a server."""
