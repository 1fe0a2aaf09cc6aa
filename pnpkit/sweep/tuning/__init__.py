"""`pnpkit tune`: the best settings of each method on validation images, and their score on test images."""
