"""The Model Context Protocol, over streamable HTTP and stdio."""
