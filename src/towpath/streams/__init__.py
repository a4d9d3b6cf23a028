"""The stages, the step function that wraps them, and its two runners."""
