"""What a caller can do. The routes, the pages and the command line all go through here."""
