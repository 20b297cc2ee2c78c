"""Answers prompts with a finished model: those of a file, or a person's in the terminal."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from apps.t5 import batching, conversations, decoding, examples, tsv
from apps.t5.config import Decoding, Text
from apps.t5.inference import Reader
from apps.t5.pretrained import Trained
from shared.data import text
from shared.data.feed import batched
from shared.data.rows import RowCheck
from shared.log import log
from shared.storage.file import File

# Prompts of a file that are sorted by length together.
_WINDOW = 1024


class Responder:
    def __init__(self, trained: Trained, rules: Decoding, dtype: tf.DType) -> None:
        self.text, self._words, self._rules = trained.config.text, trained.vocabulary, rules
        self._reader = Reader(trained.config.model, trained.state.weights, dtype)
        self._answered = self.cut_prompts = 0

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        whole = self._words.encode_all(prompts)
        self.cut_prompts += sum(len(ids) >= self.text.in_len for ids in whole)
        inputs = [
            np.array(examples.fit_prompt(prompt, ids, self._words, self.text))
            for prompt, ids in zip(prompts, whole, strict=True)
        ]
        return [self._words.decode(ids) for ids in self.to_ids(inputs)]

    def to_ids(self, inputs: Sequence[np.ndarray]) -> list[list[int]]:
        answers: dict[int, list[int]] = {}
        for group in batching.by_length([(len(ids),) for ids in inputs], decoding.GROUP_TOKENS):
            encoded = self._reader.encode([inputs[index] for index in group])
            numbers = [self._answered + index for index in group]
            written = decoding.replies(
                self._reader, self._reader.start(*encoded), numbers, self._rules, self.text.out_len
            )
            answers.update(zip(group, written, strict=True))
        self._answered += len(inputs)
        return [answers[index] for index in range(len(inputs))]


def prompts_in(sources: Iterable[File], rules: Text, check: RowCheck) -> Iterator[str]:
    """A chat is answered at its end."""
    for file in sources:
        if conversations.is_json(file):
            for chat in text.json_rows(file, check, lambda row: conversations.messages(row, rules)):
                yield conversations.prompt([in_prompt for _, _, in_prompt in chat], rules)
        else:
            lines = tsv.prompts(file, check)
            yield from (
                rules.prompt_prefix + line.removeprefix(rules.prompt_prefix) for line in lines
            )


def answer_all(respond: Responder, prompts: Iterable[str], one_by_one: bool) -> None:
    for group in batched(prompts, 1 if one_by_one else _WINDOW):
        for prompt, reply in zip(group, respond(group), strict=True):
            print(json.dumps({"prompt": prompt, "reply": reply}, ensure_ascii=False), flush=True)
    if respond.cut_prompts:
        log.warning("%d prompts were too long, and kept their newest turns.", respond.cut_prompts)


def converse(respond: Responder, user_name: str, bot_name: str) -> None:
    log.info("Type a message. /reset forgets the conversation, and Ctrl-D ends it.")
    rules, turns = respond.text, list[str]()
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline().decode(errors="replace")):
            return
        if line.strip() == "/reset":
            turns.clear()
        elif line.strip():
            turns.append(conversations.turn(line, rules, user_name))
            [reply] = respond([conversations.prompt(turns, rules)])
            turns.append(conversations.turn(reply, rules, bot_name))
            print(
                reply.replace(rules.newline_mark, "\n") if rules.newline_mark else reply, flush=True
            )
