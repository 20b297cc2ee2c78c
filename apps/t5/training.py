"""Carries out a plan on CPUs or GPUs: trains, evaluates, or follows another trainer."""

import tensorflow as tf

from apps.t5 import config, evaluation, mesh, state, vocabulary
from apps.t5.inference import Reader
from apps.t5.job import FineTuning
from apps.t5.mesh import Mesh
from apps.t5.plan import Plan
from apps.t5.state import Arrays
from shared.data import survey
from shared.devices import Ranks
from shared.run import loop, outcome
from shared.run.description import Description
from shared.run.results import Evaluation, Sample
from shared.tf.job import train

_AFTER_DEMO = (
    "On your own conversations, as prompt, tab, reply, from the pretrained t5-small:\n"
    "  tools/bazel run //apps/t5:trainer -- -train train.tsv -val val.tsv -batch_size 4"
)


class _Evaluator:
    def __init__(self, plan: Plan, devices: Mesh) -> None:
        self._plan, self._dtype = plan, devices.dtype
        # A model that is split over devices may not fit on one of them.
        self._device = devices.devices[0] if devices.shards == 1 else "cpu:0"
        self._reader: Reader | None = None

    def load(self, weights: Arrays) -> "_Evaluator":
        with tf.device(self._device):
            if self._reader:
                self._reader.load(weights)
            else:
                self._reader = Reader(self._plan.config.model, weights, self._dtype)
        return self

    def __call__(self) -> Evaluation:
        plan, data = self._plan, self._plan.validation
        assert self._reader and data
        with tf.device(self._device):
            return evaluation.evaluate(
                self._reader, plan.config, plan.vocabulary, data.examples, data.fingerprint
            )


def run(plan: Plan) -> None:
    options, words = plan.options, plan.vocabulary
    devices = mesh.start(plan.devices, plan.config, options.precision)
    evaluator = _Evaluator(plan, devices)
    if plan.train:
        job = FineTuning(
            plan.config, words.size, plan.train.examples, options, devices, plan.initial
        )
        assets = {vocabulary.FILE: words.content}
        described = Description(
            config.APP, plan.settings(), config.FIXED, plan.train.fingerprint, assets, str(devices)
        )
        evaluate = (lambda: evaluator.load(job.weights())()) if plan.validation else None
        if options.dry_run:
            survey.report(
                plan.train.examples,
                plan.validation.examples if plan.validation else None,
                lambda example: {"prompts": example.inputs, "replies": example.targets},
                words.unknown_id,
            )
        train(job, evaluate, options, described, Ranks())
    else:
        loop.follow(
            options,
            lambda folder: evaluator.load(state.read_weights(folder)),
            evaluator,
            only=state.MODEL_FILE,
        )
    if not options.dry_run:
        _print_outcome(plan)


def _print_outcome(plan: Plan) -> None:
    def lines(sample: Sample) -> dict[str, str]:
        return {
            "prompt": repr(sample.inputs[0]),
            "reply": repr(sample.output),
            "reference": repr(sample.reference),
        }

    outcome.show(plan.options, lines, 5, _AFTER_DEMO if plan.is_demo else "")
