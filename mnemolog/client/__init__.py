"""The library over HTTP: what the server and the client agree on, and the client."""
