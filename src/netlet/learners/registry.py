"""The learners, and which of them takes a job."""

from netlet.encoders.preprocessor import Preprocessor
from netlet.learners.base import Learner
from netlet.learners.embeddings import EmbeddingLearner
from netlet.learners.pictures.network import PictureLearner
from netlet.learners.stacking import StackingLearner
from netlet.learners.table.blend import BlendLearner
from netlet.learners.table.registry import TABLE_LEARNERS
from netlet.learners.text.network import TextLearner
from netlet.settings import Settings
from netlet.tasks.base import Task

LEARNERS: list[type[Learner]] = [
    EmbeddingLearner,
    PictureLearner,
    TextLearner,
    StackingLearner,
    BlendLearner,
    *TABLE_LEARNERS,
]


def choose_learner(settings: Settings, task: Task, features: Preprocessor) -> type[Learner]:
    """The first that suits."""
    return next(learner for learner in LEARNERS if learner.suits(settings, task, features))
