"""`python -m latentfit_api` is the `latentfit` command."""

from latentfit_api.cli import main

if __name__ == "__main__":
    main(prog_name="latentfit")
