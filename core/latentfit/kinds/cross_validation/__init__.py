"""Cross-validation: hide blocks of ratings, keep every outcome, fit, and score what was hidden."""
