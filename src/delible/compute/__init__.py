"""Compiling, vector instructions, threads and executors."""
