"""`pnpkit sweep`: one spec over a grid of values, in this process or on a dask cluster."""
