"""Scores in words. Nothing here runs until somebody asks for a reason."""
