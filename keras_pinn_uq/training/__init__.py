"""The steps inside Keras's loop, and the decisions between its epochs."""
