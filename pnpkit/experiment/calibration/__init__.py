"""Error bounds for results without a truth, from images that have one."""
