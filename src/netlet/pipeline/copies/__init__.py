"""Finding the rows that are copies or near copies of each other, and so must stay on one side of every split."""

from netlet.pipeline.copies.finding import Copies, find_copies

__all__ = ["Copies", "find_copies"]
