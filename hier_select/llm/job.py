"""One run of `label`: plans the requests, says what they will cost, and sends them concurrently."""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial

from tqdm.auto import tqdm

from ..model import Model
from ..runtime.examples import Example
from ..utils.errors import InputError
from .client import ChatClient, NoReply, RowFailure, estimate_tokens
from .questionnaire import LlmAnswer, Questionnaire, SplitRow
from .shortlist import shortlists
from .store import AnswerStore

logger = logging.getLogger(__name__)

# After this many failures in a row, the fault is hardly the documents', and the run stops paying.
MAX_FAILURES = 20
_TEMPLATE_TOKENS = 50  # For the chat template, and for a complaint about an earlier reply.
_SMALLEST_SHORTLIST = 100  # tokens

Outcome = LlmAnswer | str  # An answer, or why there is none.


class LabellingJob:
    """Call `plan`, `announce` and `run`, in that order. `model` helps to make the shortlists."""

    def __init__(
        self,
        asked: Questionnaire,
        client: ChatClient,
        store: AnswerStore,
        max_prompt_tokens: int,
        model: Model | None,
    ) -> None:
        self.asked, self.client, self.store, self.model = asked, client, store, model
        self.max_prompt_tokens = max_prompt_tokens
        self.overhead = estimate_tokens(asked.instructions) + _TEMPLATE_TOKENS
        if max_prompt_tokens < self.overhead + _SMALLEST_SHORTLIST:
            raise InputError(
                f"The instructions alone have about {self.overhead:,} tokens, which leaves too few "
                "for a document. Raise --max-prompt-tokens."
            )
        self.outcomes: dict[str, Outcome] = {}  # By key, so equal rows share one request.
        self._failures, self._has_worked = 0, False

    def _room(self, row: SplitRow) -> int:
        """The tokens that a prompt has for the row's sentences."""
        question = row.example.document.query or ""
        return self.max_prompt_tokens - self.overhead - estimate_tokens(question)

    def _is_long(self, row: SplitRow) -> bool:
        return sum(row.tokens) > self._room(row)

    def _key(self, row: SplitRow) -> str:
        """A hash of what the row's answer depends on.

        It leaves out the shortlist itself, which changes a little as other documents are added.
        """
        document = row.example.document
        parts: list[object] = [self.client.model, self.asked.instructions, document.query]
        parts += [self.asked.language, document.text, row.spans, row.texts]
        if self._is_long(row):
            parts += [self.max_prompt_tokens, self.model and self.model.config.data_fingerprint]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def plan(self, examples: Sequence[Example], wanted: int | None) -> None:
        """Split the rows that may be sent, and look up those that an earlier run answered."""
        self.wanted = min(wanted or len(examples), len(examples))
        self.positions = list(range(len(examples)))  # In the data, of each row that may be sent.
        if self.wanted < len(examples):
            from .sampling import pool_of  # It needs scikit-learn, which is slow to import.

            self.positions = pool_of(examples, self.wanted)
            examples = [examples[position] for position in self.positions]
        split: dict[object, SplitRow] = {}  # A document that several questions share is split once.
        for example in examples:
            if example.document.key not in split:
                split[example.document.key] = SplitRow.of(example, self.asked.options)
        self.rows = [replace(split[own.document.key], example=own) for own in examples]
        self.keys = list(map(self._key, self.rows))

        ages = {key: age for age, key in enumerate(self.store.keys())}
        answered = (place for place, key in enumerate(self.keys) if key in ages)
        self.reused = sorted(answered, key=lambda place: ages[self.keys[place]])[: self.wanted]
        self.outcomes = {self.keys[own]: self.store.get(self.keys[own]) for own in self.reused}
        self._has_worked = bool(self.reused)
        for key, row in zip(self.keys, self.rows, strict=True):
            if not row.spans:
                self.outcomes[key] = "Not labelled: the text is empty."

    def _unsent(self, places: Iterable[int]) -> dict[str, SplitRow]:
        return {self.keys[p]: self.rows[p] for p in places if self.keys[p] not in self.outcomes}

    def announce(self, is_dry_run: bool) -> dict[str, int]:
        """Say what is about to be sent, and where. Return those counts."""
        rows = self._unsent(range(len(self.rows))).values()
        count = min(len(rows), self.wanted - len(self.reused))
        share = count / max(len(rows), 1)  # Which rows `--rows` will choose is not known yet.
        excess = [max(0, sum(row.tokens) - self._room(row)) for row in rows]
        whole = sum(self.max_prompt_tokens - self._room(row) + sum(row.tokens) for row in rows)
        tokens = round(share * (whole - sum(excess)))
        if self.reused:
            logger.info("Answers reused from %s: %d.", self.store.path, len(self.reused))
        # These are warnings so that Python shows them too, since they concern money and privacy.
        logger.warning(
            "%s %s %s, about %s tokens, to %s at %s (%s).",
            *("Would send" if is_dry_run else "Sending", f"{count:,}"),
            *("row" if count == 1 else "rows", f"{tokens:,}", self.client.model, self.client.host),
            "this machine" if self.client.is_local else "another machine",
        )
        if count and any(excess):
            logger.warning(
                "%.0f%% of the rows are over %s tokens, so shortlists omit %.0f%% of the text. "
                "If the LLM can read more, raise --max-prompt-tokens.",
                100 * sum(map(bool, excess)) / len(rows),
                f"{self.max_prompt_tokens:,}",
                100 * sum(excess) / sum(sum(row.tokens) for row in rows),
            )
        return {"rows": self.wanted, "reused": len(self.reused), "estimated_tokens": tokens}

    def _ask(self, key: str, row: SplitRow, shown: Sequence[int]) -> LlmAnswer | RowFailure:
        """Get one row's answer and store it. It runs in a worker thread."""
        asked = self.asked
        if not shown:
            return RowFailure("no sentence fits in the prompt. Raise --max-prompt-tokens")
        prompt, schema = asked.prompt(row, shown), asked.schema(len(shown))
        try:
            parse = partial(asked.parse, row=row, shown=shown)
            answer = self.client.ask(asked.instructions, prompt, schema, parse)
        except RowFailure as failure:
            return failure
        self.store.put(key, answer)
        return answer

    def _note(self, key: str, result: LlmAnswer | RowFailure) -> None:
        if isinstance(result, LlmAnswer):
            self.outcomes[key], self._failures, self._has_worked = result, 0, True
            return
        self.outcomes[key] = f"Not labelled: {result}."
        # Once the settings have worked, some documents' bad replies must not stop the others.
        self._failures += isinstance(result, NoReply) or not self._has_worked
        if self._failures >= MAX_FAILURES and not self.client.stopped.is_set():
            logger.warning("%d rows in a row failed, so no more are sent.", self._failures)
            self.client.stopped.set()

    def _send(self, places: Sequence[int], concurrency: int, bar: tqdm) -> None:
        rows = self._unsent(places)
        long = {key: row for key, row in rows.items() if self._is_long(row)}
        rooms = list(map(self._room, long.values()))
        lists = shortlists(list(long.values()), rooms, self.asked, self.model) if long else []
        shown = dict(zip(long, lists, strict=True))
        bar.update(len(places) - len(rows))
        with ThreadPoolExecutor(concurrency) as pool:
            try:
                keys = {
                    pool.submit(self._ask, key, row, shown.get(key, range(len(row.spans)))): key
                    for key, row in rows.items()
                }
                for future in as_completed(keys):
                    self._note(keys[future], future.result())
                    bar.update()
            except BaseException as error:
                self.client.stopped.set()
                if isinstance(error, KeyboardInterrupt):
                    logger.warning("Waiting for the requests that were sent, to keep the answers.")
                raise

    def _labels_of(self, place: int) -> list[str] | None:
        outcome = self.outcomes[self.keys[place]]
        return None if isinstance(outcome, str) else list(outcome.labels)

    def _send_in_rounds(self, concurrency: int, bar: tqdm) -> list[int]:
        """Label `wanted` of the rows, and return their places."""
        from .sampling import RowSampler

        done = list(self.reused)
        bar.update(len(done))
        if len(done) < self.wanted:
            sampler = RowSampler([row.example for row in self.rows], self.asked)
        while len(done) < self.wanted:
            given = {place: self._labels_of(place) for place in done}
            chosen = sampler.next_round(given, self.wanted - len(done))
            self._send(chosen, concurrency, bar)
            done += chosen
        return done

    def run(self, concurrency: int) -> dict[int, tuple[SplitRow, Outcome]]:
        """Send the requests. Return each row and its outcome, by its position in the data."""
        places = list(range(len(self.rows)))
        with tqdm(desc="Labelling", total=self.wanted, unit=" rows", disable=None) as bar:
            if self.wanted < len(places):
                places = self._send_in_rounds(concurrency, bar)
            else:
                self._send(places, concurrency, bar)
        results = {}
        for place in sorted(places, key=self.positions.__getitem__):
            row, outcome = self.rows[place], self.outcomes[self.keys[place]]
            results[self.positions[place]] = row, row.example.error or outcome
        return results
