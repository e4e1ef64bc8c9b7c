"""Starting a review, reading its cases, and settling them."""
