"""Turning labelled scans into a model."""
