"""Who follows which model, against covariates."""
