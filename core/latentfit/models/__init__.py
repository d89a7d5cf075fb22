"""The models. Each is one file, and `registry` lists them."""
