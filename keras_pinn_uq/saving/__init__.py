"""What a `.keras` file holds beyond weights: the problem, its readings and the posterior."""
