"""`python -m infoshape_dask` is the `infoshape` command."""

from infoshape_dask.cli import main

main(prog_name="infoshape")
