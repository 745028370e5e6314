"""The learners of a table's numbers and categories, in the order in which they are asked."""

from netlet.learners.base import Learner
from netlet.learners.table.linear import LinearLearner
from netlet.learners.table.network import TableLearner
from netlet.learners.table.trend import TrendLearner

TABLE_LEARNERS: list[type[Learner]] = [LinearLearner, TrendLearner, TableLearner]
