"""Write prompts as a base or a chat model expects them, and turn them into tokens."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from whatyear.core.engine.interface import Tokens, shared_length
from whatyear.core.errors import InputError, first_line
from whatyear.core.probes.settings import with_year

_SYSTEM, _USER, _ASSISTANT = "SYSTEMTEXT", "USERTEXT", "ASSISTANTTEXT"
# Two of Unicode's non-characters, which no text holds.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
# Shadows the clock that transformers gives templates, so that their dates can be found.
_STOPPED_CLOCK = "{% macro strftime_now(format) %}2999{% endmacro %}"
_DATED_SENTENCE = re.compile(
    r"[^\s.<>][^\n.<>]*?(?<![\w.])[12]\d{3}(?!\w)[^\n<>]*?(?:\.[ \n]|\n|(?=<)|$)"
)
_OPEN_THOUGHT = re.compile(r"<think>\s*$")


class Prompt(NamedTuple):
    text: str
    # A chat template writes its own special tokens; bare text gets the tokenizer's.
    templated: bool

    def then(self, text: str) -> "Prompt":
        return Prompt(self.text + text, self.templated)


def dated(frame: str, years: Iterable[int]) -> list[Prompt]:
    """The bare frame with each year in it."""
    return [Prompt(with_year(frame, year), templated=False) for year in years]


class Framing:
    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, *, chat: bool, end_tokens: Iterable[int] = ()
    ) -> None:
        if chat and not tokenizer.chat_template:
            raise InputError("it is marked as a chat model but has no chat template")
        self.tokenizer = tokenizer
        self.chat = chat
        marked, bare = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
        self._leading_tokens = tuple(marked[: marked.index(bare[0])])
        self._dated_sentences: dict[tuple[bool, bool], list[str]] = {}
        self._continuations: dict[tuple[int, tuple[str, ...]], tuple[Tokens, ...]] = {}
        self._special = {
            id for id, token in tokenizer.added_tokens_decoder.items() if token.special
        }
        self.end_of_turn = self._end_of_turn() if chat else None
        ends = {*end_tokens, tokenizer.eos_token_id, self.end_of_turn}
        self.end_tokens = frozenset(token for token in ends if token is not None)

    def opening(self, system: str | None, request: str) -> Prompt:
        """What stands before a sentence that the model is to continue."""
        if system is None:
            return Prompt("", templated=False)
        if not self.chat:
            return Prompt(f"{system}\n", templated=False)
        text = self._render(system, request, prefilled=True)
        return Prompt(text[: text.rindex(_ASSISTANT)], templated=True)

    def question(self, system: str | None, text: str) -> Prompt:
        """A question to a chat model, or a sentence for a base model to complete."""
        if not self.chat:
            return self.opening(system, "").then(text)
        rendered = self._render(system, text, prefilled=False)
        return Prompt(_OPEN_THOUGHT.sub("<think>\n\n</think>\n\n", rendered), templated=True)

    def conversation(self, messages: Sequence[Mapping[str, str]]) -> tuple[Tokens, list[bool]]:
        """A whole chat's tokens, and which of them the assistant writes, its ends of turn too."""
        marked = [
            {**turn, "content": f"{_OPEN}{turn['content'].strip()}{_CLOSE}"}
            if turn["role"] == "assistant"
            else turn
            for turn in messages
        ]
        text = self._undated(self._apply(marked, True), messages[0]["role"] == "system", True)
        pieces = re.split(f"[{_OPEN}{_CLOSE}]", text)
        edges = list(accumulate(map(len, pieces)))
        encoded = self.tokenizer(
            "".join(pieces), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        spoken = [bisect_left(edges, end) % 2 == 1 for _, end in encoded["offset_mapping"]]
        tokens = tuple(encoded["input_ids"])
        return tokens, [
            own or (before and token in self._special)
            for token, before, own in zip(tokens, [False, *spoken], spoken, strict=False)
        ]

    def encode(self, prompts: Sequence[Prompt]) -> list[Tokens]:
        rows = self.tokenizer(
            [prompt.text for prompt in prompts],
            add_special_tokens=False,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]
        return [
            tuple(row) if prompt.templated else (*self._leading_tokens, *row)
            for prompt, row in zip(prompts, rows, strict=True)
        ]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def split(
        self, prompts: Sequence[Prompt], endings: tuple[str, ...]
    ) -> list[tuple[Tokens, tuple[Tokens, ...]]]:
        """Tokenise each prompt together with each ending, then part context from endings."""
        return [
            self._split(prompt, tokens, endings)
            for prompt, tokens in zip(prompts, self.encode(prompts), strict=True)
        ]

    def _split(
        self, prompt: Prompt, tokens: Tokens, endings: tuple[str, ...]
    ) -> tuple[Tokens, tuple[Tokens, ...]]:
        # A merge joins neighbours only, so endings that leave the last token alone
        # tokenise alike after every prompt that ends in it.
        if known := self._continuations.get((tokens[-1], endings)):
            return tokens, known
        joined = self.encode([prompt.then(ending) for ending in endings])
        shared = shared_length([tokens, *joined])
        continuations = tuple(row[shared:] for row in joined)
        if shared == len(tokens):
            self._continuations[tokens[-1], endings] = continuations
        return tokens[:shared], continuations

    def _render(self, system: str | None, user: str, *, prefilled: bool) -> str:
        text = self._apply_template(system, user, prefilled)
        return self._undated(text, system is not None, prefilled)

    def _undated(self, text: str, with_system: bool, prefilled: bool) -> str:
        for sentence in self._template_dates(with_system, prefilled):
            if sentence not in text:
                raise InputError(f"its chat template writes a date that stays: {sentence!r}")
            text = text.replace(sentence, "", 1)
        return text

    def _template_dates(self, with_system: bool, prefilled: bool) -> list[str]:
        """The sentences with a year in them that the template itself writes."""
        if (with_system, prefilled) not in self._dated_sentences:
            skeleton = self._apply_template(_SYSTEM if with_system else None, _USER, prefilled)
            if with_system and _SYSTEM not in skeleton:
                raise InputError("its chat template drops the system prompt")
            self._dated_sentences[with_system, prefilled] = _DATED_SENTENCE.findall(skeleton)
        return self._dated_sentences[with_system, prefilled]

    def _apply_template(self, system: str | None, user: str, prefilled: bool) -> str:
        turns = {"system": system, "user": user, "assistant": _ASSISTANT if prefilled else None}
        said = [{"role": role, "content": text} for role, text in turns.items() if text is not None]
        return self._apply(said, prefilled)

    def _apply(self, messages: Any, prefilled: bool) -> str:
        template = self.tokenizer.get_chat_template()
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages,
                    tokenize=False,
                    add_generation_prompt=not prefilled,
                    enable_thinking=False,
                    chat_template=_STOPPED_CLOCK * ("strftime_now" in template) + template,
                )
            )
        except TemplateError as error:
            raise InputError(f"its chat template refuses: {first_line(error)}") from error

    def _end_of_turn(self) -> int | None:
        closing = self._apply_template(None, _USER, prefilled=True).rpartition(_ASSISTANT)[2]
        tokens = self.tokenizer.encode(closing, add_special_tokens=False)
        return next((token for token in tokens if token in self._special), None)
