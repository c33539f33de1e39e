"""Follows the primary of a Redis through a failover."""
