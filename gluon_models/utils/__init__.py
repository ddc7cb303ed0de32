"""Small helpers, each module named for its one job."""
