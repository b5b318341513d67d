"""How good the answers are on held-out ratings, and the settings that make them better."""

from gpucf.evaluation.budget import Trial
from gpucf.evaluation.figures import Evaluation, Figures
from gpucf.evaluation.judging import evaluate
from gpucf.evaluation.tuning import Tuning, tune

__all__ = ["Evaluation", "Figures", "Trial", "Tuning", "evaluate", "tune"]
