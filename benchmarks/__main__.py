"""Run the benchmarks: every public module of this package that has a `main()`."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path


def main() -> None:
    # Before NumPy loads: idle BLAS threads spin, which would count as CPU time.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    public = [module.name for module in found if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(public)}")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in public]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from {', '.join(public)}.")
    for name in names or public:
        module = importlib.import_module(f"benchmarks.{name}")
        if hasattr(module, "main"):
            print(f"\n## {name}\n", flush=True)
            module.main()


if __name__ == "__main__":
    main()
