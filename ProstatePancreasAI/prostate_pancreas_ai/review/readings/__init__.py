"""How a review went, for its report."""
