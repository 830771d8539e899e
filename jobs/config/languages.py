"""The `language` config key, which picks the probe sentence, verbs, questions and prompts."""

from typing import Any

from pydantic import model_validator

from whatyear.core.protocol import AcyProbe
from whatyear.jobs.config.prompt_sets import prompt_set
from whatyear.jobs.io.documents import Settings, suggestion


class InLanguage(Settings):
    """Takes a language's defaults from `languages.yaml`. The config's own keys override them."""

    language: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in_language(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("language") is None:
            return given
        language = str(given["language"]).strip().lower()
        shipped: dict[str, Any] = {"english": {"acy": {"frame": AcyProbe.frame}}}
        shipped |= prompt_set("languages")
        if language not in shipped:
            raise ValueError(f"language: {language!r} is unknown; {suggestion(language, shipped)}")
        filled = {**given, "language": language}
        for key in shipped[language].keys() & cls.model_fields.keys():
            default = shipped[language][key]
            chosen = given.get(key, default)
            is_nested = isinstance(default, dict) and isinstance(chosen, dict)
            filled[key] = default | chosen if is_nested else chosen
        # A saved config lists every key, so editing only `language` would keep the old probe text.
        frame = filled["acy"].get("frame") if isinstance(filled["acy"], dict) else None
        for other, defaults in shipped.items():
            if other != language and frame == defaults["acy"]["frame"]:
                raise ValueError(f"language is {language}, but acy.frame is the {other} frame")
        return filled
