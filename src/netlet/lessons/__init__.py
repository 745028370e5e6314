"""The classic first experiments, as runnable scripts."""
