"""Measuring stories."""
