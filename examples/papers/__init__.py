"""What the two papers' examples share."""
