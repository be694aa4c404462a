"""Widgets and pictures. The drawing libraries are imported only when something is displayed."""
