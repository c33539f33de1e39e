"""Submits and controls runs, with no agent code."""
