"""Job kinds: which fits to run, and how to summarise them."""
