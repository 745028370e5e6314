"""A column's values to the arrays that networks take."""
