"""The web application: its guards, its errors and how it is put together."""
