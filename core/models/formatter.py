"""Render prompts with a model's chat template, and turn them into tokens."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cached_property
from itertools import accumulate

from transformers import PreTrainedTokenizerBase

from whatyear.core.errors import InputError
from whatyear.core.models.chat_template import ChatTemplate
from whatyear.core.prompts import Prompt, PromptWriter, single_turn
from whatyear.core.protocol import Framing
from whatyear.core.tokens import Chat, Tokens, shared_length

# Delimiters for the assistant's text in a rendered chat. No real text has these non-characters.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_CACHE_SIZE = 8192
_OPEN_THOUGHT = re.compile(r"<think>\s*$")


class ChatFormatter(PromptWriter):
    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        *,
        chat: bool,
        end_tokens: Iterable[int] = (),
        separator: str = "\n",
    ) -> None:
        if chat and not tokenizer.chat_template:
            raise InputError("it is marked as a chat model but has no chat template")
        self.tokenizer = tokenizer
        super().__init__(chat=chat, separator=separator)
        marked, bare = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
        self._leading_tokens = tuple(marked[: marked.index(bare[0])])
        self._template = ChatTemplate(tokenizer) if chat else None
        self._continuations: dict[tuple[int, tuple[str, ...]], tuple[Tokens, ...]] = {}
        self._special = {
            id for id, token in tokenizer.added_tokens_decoder.items() if token.special
        }
        self.end_of_turn, self._answer_header = self._end_of_turn(), self._find_answer_header()
        self._encoded: dict[str, Tokens] = {}
        self._last_marker = self._find_last_marker()
        ends = {*end_tokens, tokenizer.eos_token_id, self.end_of_turn}
        self.end_tokens = frozenset(token for token in ends if token is not None)

    def writes_a_date(self, prompt: Prompt) -> bool:
        return self._template is not None and self._template.writes_a_date(prompt.messages)

    def framed(self, system: str | None, framing: Framing) -> Prompt:
        if system is None or self._template is None or framing.place != "user_turn":
            return super().framed(system, framing)
        return Prompt(self._template.before_question(system, self.today), templated=True)

    def spell(self, prompt: Prompt, endings: tuple[str, ...]) -> tuple[Tokens, ...]:
        return self.split([prompt], endings)[0][1]

    def render(self, prompts: Sequence[Prompt], *, thinking: bool = False) -> list[Prompt]:
        """Each conversation as text, in the model's chat template. Bare text stays as it is."""
        # Hundreds of prefills, one per year, share a conversation, so render that only once.
        heads: dict[tuple[int, int, bool, date | None], str] = {}
        rendered = []
        for prompt in prompts:
            if prompt.messages:
                key = id(prompt.messages), id(prompt.tools), bool(prompt.text), prompt.today
                if key not in heads:
                    heads[key] = self._before_answer(prompt, thinking)
                prompt = Prompt(heads[key] + prompt.text, templated=True)
            rendered.append(prompt)
        return rendered

    def _before_answer(self, prompt: Prompt, thinking: bool) -> str:
        if self._template is None:
            raise InputError("it is a base model, so it takes no conversation")
        chat = prompt.messages, prompt.tools, prompt.today
        if thinking:
            return self._thinking_template.render(*chat)
        if prompt.text:
            return self._template.around_reply(*chat)[0]
        rendered = self._template.render(*chat) + self._answer_header
        return _OPEN_THOUGHT.sub("<think>\n\n</think>\n\n", rendered)

    @cached_property
    def _thinking_template(self) -> ChatTemplate:
        return ChatTemplate(self.tokenizer, thinking=True)

    def conversation(self, messages: Chat) -> tuple[Tokens, list[bool]]:
        """A whole chat's tokens, and a mask of the assistant's tokens and their ends of turn."""
        assert self._template is not None
        marked = [
            {**turn, "content": f"{_OPEN}{turn['content'].strip()}{_CLOSE}"}
            if turn["role"] == "assistant"
            else turn
            for turn in messages
        ]
        pieces = re.split(f"[{_OPEN}{_CLOSE}]", self._template.render(marked))
        edges = list(accumulate(map(len, pieces)))
        encoded = self.tokenizer(
            "".join(pieces), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        in_reply = [bisect_left(edges, end) % 2 == 1 for _, end in encoded["offset_mapping"]]
        tokens = tuple(encoded["input_ids"])
        return tokens, [
            is_reply or (follows_reply and token in self._special)
            for token, follows_reply, is_reply in zip(
                tokens, [False, *in_reply], in_reply, strict=False
            )
        ]

    def encode(self, prompts: Sequence[Prompt]) -> list[Tokens]:
        # Tokenizers split at special tokens first, so the text before and after a chat's last
        # special token can be tokenised and cached separately. Both parts recur across prompts.
        prompts = self.render(prompts)
        pieces = list(map(self._cut, prompts))
        if len(self._encoded) > _CACHE_SIZE:
            self._encoded.clear()
        if new := list({text for piece in pieces for text in piece} - self._encoded.keys()):
            self._encoded |= zip(new, self._tokenise(new), strict=True)
        return [
            (() if prompt.templated else self._leading_tokens)
            + self._encoded[head]
            + self._encoded[tail]
            for prompt, (head, tail) in zip(prompts, pieces, strict=True)
        ]

    def _cut(self, prompt: Prompt) -> tuple[str, str]:
        at = prompt.text.rfind(self._last_marker) if prompt.templated and self._last_marker else 0
        return prompt.text[: max(0, at)], prompt.text[max(0, at) :]

    def _tokenise(self, texts: list[str]) -> Iterator[Tokens]:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return map(tuple, self.tokenizer(texts, **options)["input_ids"])

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def decode_reply(self, tokens: Sequence[int]) -> str:
        """Decode without the end-of-turn token, but keep the special tokens that mark thinking."""
        kept = [token for token in tokens if token not in self.end_tokens]
        return str(self.tokenizer.decode(kept, skip_special_tokens=False))

    def split(
        self, prompts: Sequence[Prompt], endings: tuple[str, ...]
    ) -> list[tuple[Tokens, tuple[Tokens, ...]]]:
        """For each prompt, its context tokens and each ending's tokens, tokenised jointly."""
        prompts = self.render(prompts)
        return [
            self._split(prompt, tokens, endings)
            for prompt, tokens in zip(prompts, self.encode(prompts), strict=True)
        ]

    def _split(
        self, prompt: Prompt, tokens: Tokens, endings: tuple[str, ...]
    ) -> tuple[Tokens, tuple[Tokens, ...]]:
        # BPE merges only adjacent tokens. So if the endings do not merge with the prompt's last
        # token, their tokens can be reused for every prompt with that last token.
        if known := self._continuations.get((tokens[-1], endings)):
            return tokens, known
        joined = self.encode([prompt.then(ending) for ending in endings])
        shared = shared_length([tokens, *joined])
        continuations = tuple(row[shared:] for row in joined)
        if shared == len(tokens):
            self._continuations[tokens[-1], endings] = continuations
        return tokens[:shared], continuations

    def _end_of_turn(self) -> int | None:
        closing = self._template.around_reply(single_turn(None, "?"))[1] if self._template else ""
        tokens = self.tokenizer.encode(closing, add_special_tokens=False)
        return next((token for token in tokens if token in self._special), None)

    def _find_last_marker(self) -> str | None:
        """The last special token before a reply, if splitting the text there changes no token."""
        if self._template is None:
            return None
        text = self._template.around_reply(single_turn(None, "?"))[0] + "In"
        [whole] = self._tokenise([text])
        if (last := next((t for t in reversed(whole) if t in self._special), None)) is None:
            return None
        at = text.rfind(marker := str(self.tokenizer.convert_ids_to_tokens(last)))
        head, tail = self._tokenise([text[:at], text[at:]])
        return marker if head + tail == whole else None

    def _find_answer_header(self) -> str:
        """The header of the final channel, without which gpt-oss would choose to think first."""
        if self._template is None:
            return ""
        asked = self._template.render(single_turn(None, "?"))
        answered, _ = self._template.around_reply(single_turn(None, "?"))
        header = answered.removeprefix(asked) if answered.startswith(asked) else ""
        return header if "<|" in header else ""
