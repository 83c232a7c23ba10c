"""Scores of a mask against the truth. Nothing here needs torch."""
