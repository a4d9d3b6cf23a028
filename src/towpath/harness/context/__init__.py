"""What a model is shown, and the budgets that bound it."""
