"""A relation: any result per person against a covariate, at once or as a job that is kept."""
