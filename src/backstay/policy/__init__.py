"""The policy model, its dialects and the decision function. Pure once loaded."""
