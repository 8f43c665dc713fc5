"""Destroying content whose time is up."""
