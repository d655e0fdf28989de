"""Keeps the repair log, and tells owners when a node waits for a person."""
