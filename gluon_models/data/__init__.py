"""Reading labelled sets and turning them into training examples. No MXNet here."""
