"""Learning to forecast: the effects and seasons first, and then a linear model and networks on what is left."""
