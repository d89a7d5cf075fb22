"""The `latentfit` command as on macOS, where Celery's children are spawned and not forked."""

import billiard

if __name__ == "__main__":
    from latentfit_api.cli import main

    billiard.set_start_method("spawn")
    main(prog_name="latentfit")
