"""The learners, and which of them takes a job."""

from netlet.encoders.preprocessor import Preprocessor
from netlet.learners.base import Learner
from netlet.learners.pictures.network import PictureLearner
from netlet.learners.table.registry import TABLE_LEARNERS
from netlet.learners.text.network import TextLearner
from netlet.learners.text.stacking import StackingLearner
from netlet.settings import Settings
from netlet.tasks.base import Task

LEARNERS: list[type[Learner]] = [PictureLearner, TextLearner, StackingLearner, *TABLE_LEARNERS]


def choose_learner(settings: Settings, task: Task, features: Preprocessor) -> type[Learner]:
    """The first that suits."""
    return next(learner for learner in LEARNERS if learner.suits(settings, task, features))
