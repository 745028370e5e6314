"""Learning from texts, alone or beside a table."""
