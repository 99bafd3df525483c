"""The two Keras models, and what binds the solver to Keras's loop."""
