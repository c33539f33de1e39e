"""What operators use: Flower, metrics and the checks of an installation."""
