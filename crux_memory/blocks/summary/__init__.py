"""The thread summary, which stands in for the part of a conversation that has left the window."""
