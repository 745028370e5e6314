"""Running jobs side by side, on threads or on a cluster."""
