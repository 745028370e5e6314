"""Turns a trace into a program."""
