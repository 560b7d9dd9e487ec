"""Finds out what a server offers and who it is, and keeps the records of earlier scans."""
