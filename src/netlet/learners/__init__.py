"""Which networks to train for which columns, and how."""
