"""Series in time: from a table to an even grid, and from the grid to a forecasting network's inputs."""
