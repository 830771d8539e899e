"""The short terminal summary that the `set-year` and `clock` commands print of a new model."""

from rich.text import Text

from whatyear.operations.moving import Moved
from whatyear.operations.update_record import verdict_lines


def moved_view(moved: Moved) -> Text:
    lines = [*verdict_lines(moved.record), ("Report", moved.run.report), ("Model", moved.folder)]
    return Text("\n".join(f"{topic}: {text}" for topic, text in lines))
