"""Bringing conversations in from files."""
