"""Jobs that chain models, or follow them through time."""
