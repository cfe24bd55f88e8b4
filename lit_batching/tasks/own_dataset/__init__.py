"""Token budgets for a dataset and a collate function of the user's own."""
