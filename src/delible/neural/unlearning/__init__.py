"""Carrying out one request by a method, and noticing what it harmed."""
