"""`pnpkit train`: fitting the networks that serve as priors."""
