"""Route the keys of an `updates` config to its methods.

A field that one shipped class declares, such as `sft` or `rome`, is a top-level config key, shared
by the methods that inherit it. Any other field is private to its method, and is set under the
method's name, as in `nudge: {strength: 2}`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from inspect import get_annotations
from typing import Any

from whatyear.jobs.io.documents import check, suggestion
from whatyear.jobs.methods import METHODS
from whatyear.jobs.methods.method import Method


@cache
def shared_fields() -> Mapping[str, type[Method]]:
    """The top-level config keys of the shipped methods, each with the class that declares it."""
    owners = defaultdict(set)
    for kind in map(METHODS.__getitem__, METHODS.shipped):
        for key in kind.model_fields:
            owners[key].add(Method if key in Method.model_fields else _declaring(kind, key))
    return {key: next(iter(classes)) for key, classes in owners.items() if len(classes) == 1}


def own_fields(kind: type[Method]) -> set[str]:
    fields = kind.model_fields.keys() - Method.model_fields.keys()
    return {key for key in fields if shared_fields().get(key) is not _declaring(kind, key)}


def with_method_settings(
    config: Mapping[str, Any], chosen: Collection[str], known_keys: Collection[str]
) -> dict[str, Any]:
    """Validate each method's own config keys, add defaults, and nest them in `method_settings`."""
    rest = dict(config)
    gathered = {
        name: _section(name, values)
        for name, values in _section("method_settings", rest.pop("method_settings", None)).items()
    }
    named = {spelling: name for name in METHODS for spelling in (name, name.replace("-", "_"))}
    for key in [key for key in rest if key not in known_keys]:
        # A method's own key may also be set at the top level, if only one chosen class has it.
        users = [name for name in chosen if key in own_fields(METHODS[name])]
        if len({_declaring(METHODS[name], key) for name in users}) > 1:
            choices = " or ".join(f"{name}.{key}" for name in users)
            raise ValueError(f"several methods have {key}: set {choices}")
        if users:
            value = rest.pop(key)
            for name in users:
                gathered.setdefault(name, {})[key] = value
    for key in [key for key in rest if key not in known_keys and key in named]:
        gathered.setdefault(named[key], {}).update(_section(key, rest.pop(key)))
    settled = {}
    for name in dict.fromkeys([*chosen, *gathered]):
        if name not in METHODS:
            raise ValueError(f"method_settings: {name!r} is unknown; {suggestion(name, METHODS)}")
        private, given = own_fields(METHODS[name]), gathered.get(name, {})
        for key in given.keys() - private:
            hint = (
                suggestion(str(key), private) if private else "its settings are keys of the config"
            )
            raise ValueError(f"{name}: unknown key {key!r}; {hint}")
        if private:
            settled[name] = check(METHODS[name], given, name).model_dump(
                mode="json", include=private
            )
    return rest | ({"method_settings": settled} if settled else {})


def _section(name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given or {}, Mapping):
        raise ValueError(f"{name} must hold `key: value` lines, not {given!r}")
    return dict(given or {})


def _declaring(kind: type[Method], key: str) -> Any:
    return next(base for base in kind.__mro__ if key in get_annotations(base))
