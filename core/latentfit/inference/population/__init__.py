"""The sampler of a population: a regression for each parameter, over many series."""
