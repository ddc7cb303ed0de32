"""Prediction: one path for every model and back end."""
