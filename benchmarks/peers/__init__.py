"""The problems, and one runner for each library that solves them."""
