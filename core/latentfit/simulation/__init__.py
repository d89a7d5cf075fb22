"""Built-in tasks, and simulated people who perform them."""
