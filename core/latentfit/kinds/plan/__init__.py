"""How many people and trials a question needs."""
