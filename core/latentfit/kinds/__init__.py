"""The job kinds: a folder for each, with its work in `kind` and what it tells in `section`."""
