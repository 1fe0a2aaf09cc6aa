"""From a spec to its results: inputs, units, simulation, building, solving, verifying and metrics."""
