"""`LearnedRouter`: it learns plans from an agent's runs, and answers the questions that it is sure of."""
