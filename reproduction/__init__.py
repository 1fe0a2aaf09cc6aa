"""The experiments of Liu et al. 2021 and Gan et al. 2023: `python -m reproduction`."""
