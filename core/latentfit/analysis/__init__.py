"""What is computed from trials and finished fits."""
