"""HTTP access to the API server, in wire form."""
