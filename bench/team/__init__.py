"""Measures answers on two fictional teams' knowledge beside Adobe's articles."""
