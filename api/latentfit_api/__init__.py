"""The ways in: HTTP routes, web pages, the command line and the HTTP client."""
