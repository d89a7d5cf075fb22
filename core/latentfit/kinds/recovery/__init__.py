"""Recovery: simulate from each model, fit every model, and see what comes back."""
