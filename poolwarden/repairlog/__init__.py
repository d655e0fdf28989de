"""The repair log: each unhealthy node, followed from read to read until its repair ends."""
