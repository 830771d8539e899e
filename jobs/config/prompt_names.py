"""Short names for system prompts, which stand for them in titles, file names and score keys."""

from collections.abc import Mapping
from typing import Any

from pydantic import model_validator

from whatyear.jobs.io.digest import digest_of
from whatyear.jobs.io.documents import Settings

_KEYS = ("system_prompt", "system_prompts", "baseline_prompt")
_LONGEST_LABEL = 80


class NamedPrompts(Settings):
    """Lets a prompt be given as `{name: ..., text: ...}`, or several as a mapping of name to text.

    The prompt's own field keeps only the text, so that renaming a prompt changes no cache key.
    """

    # The text that each name stands for.
    prompt_names: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _take_names(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("prompt_names", {}), dict):
            return given
        given, names = dict(given), dict(given.get("prompt_names", {}))

        def text_of(prompt: Any) -> Any:
            if not (isinstance(prompt, dict) and prompt.keys() == {"name", "text"}):
                return prompt
            name, text = str(prompt["name"]).strip(), prompt["text"]
            if not 0 < len(name) <= _LONGEST_LABEL:
                raise ValueError(f"a prompt's name must have 1 to {_LONGEST_LABEL} characters")
            if isinstance(text, str) and names.setdefault(name, text.strip()) != text.strip():
                raise ValueError(f"two prompts are named {name!r}")
            return text

        for key in given.keys() & _KEYS:
            prompts = given[key]
            if key == "system_prompts" and _maps_names_to_texts(prompts):
                prompts = [{"name": name, "text": text} for name, text in prompts.items()]
            given[key] = [*map(text_of, prompts)] if isinstance(prompts, list) else text_of(prompts)
        return given | ({"prompt_names": names} if names else {})


def _maps_names_to_texts(given: Any) -> bool:
    return (
        isinstance(given, dict)
        and given.keys() != {"name", "text"}
        and all(isinstance(text, str) for text in given.values())
    )


def prompt_label(config: Mapping[str, Any], prompt: str | None) -> str:
    """The prompt's name, or else its text. A long text is truncated, and ends with a hash."""
    names = {text: name for name, text in config.get("prompt_names", {}).items()}
    label: str = names.get(prompt, prompt or "")
    if len(label) <= _LONGEST_LABEL:
        return label
    return f"{' '.join(label.split())[: _LONGEST_LABEL // 2]}\u2026 {digest_of(label)[:6]}"
