"""Give a large model a small one's answers, so that it does the work of a real grid.

Where a scan stops, how long a reply is and what is redone all depend on what a model predicts.
Random weights predict nonsense, and a dry pretend GPU nothing. So every pass is still run, but what
the engine reads from it is replaced by what the small model gave for the same context.
"""

from dataclasses import dataclass, field
from itertools import groupby

from whatyear.core.engine.pytorch.decoding import Pick
from whatyear.core.models.linear import product_of, projections
from whatyear.core.models.tensor_cores import HalfProduct
from whatyear.core.protocol import SYSTEM_PROMPT, with_year
from whatyear.core.tokens import shared_length


@dataclass
class Answers:
    # By whether the first pass gave them, and then by context.
    scores: dict = field(default_factory=lambda: {False: {}, True: {}})
    picks: dict = field(default_factory=lambda: {False: {}, True: {}})
    # The first pass's band, once all was answered. The default is for a CPU, which has none.
    band: float = 0.05
    # For a target that was not asked: its prompt's first tokens, and those of one that was.
    borrowed: dict = field(default_factory=dict)

    def borrow(self, formatter, targets, asked):
        """Give each target the answers of the nearest one before it that was asked."""

        def opening(target):
            system = with_year(SYSTEM_PROMPT, target)
            [one, other] = formatter.encode([formatter.question(system, text) for text in "AB"])
            return one[: shared_length([one, other])]

        self.borrowed = {opening(t): opening(max(a for a in asked if a <= t)) for t in targets}

    def record(self, engine):
        score, decode = engine.score, engine.decode

        def recording_score(queries):
            rows = score(queries)
            self.scores[_is_rough(engine)].update(
                zip((q.context for q in queries), rows, strict=True)
            )
            return rows

        def recording_decode(replies, how):
            starts = [len(reply.tokens) for reply in replies]
            decode(replies, how)
            picks = self.picks[_is_rough(engine)]
            for reply, start in zip(replies, starts, strict=True):
                for at in range(start, len(reply.tokens)):
                    pick = Pick(reply.tokens[at], reply.logprobs[at], reply.leads[at])
                    picks[reply.prompt + reply.tokens[:at]] = pick

        engine.score, engine.decode = recording_score, recording_decode

    def replay(self, lm):
        engine, first_pass = lm.torch_engine, lm.first_pass.first_pass
        first_pass.calibrate()
        first_pass.is_on, first_pass.band = True, self.band
        score, decode = engine.score, engine.decode

        def known(tables):
            is_rough = _is_rough(engine)
            length = len(next(iter(self.borrowed), ()))

            def find(context):
                context = self.borrowed.get(context[:length], context[:length]) + context[length:]
                return tables[is_rough].get(context) or tables[not is_rough].get(context)

            return find

        def replaying_score(queries):
            score(queries)
            # Another batch size can scan a few more years, which decide nothing.
            scores = known(self.scores)
            return [
                scores(q.context) or list(map(float, range(-len(q.tokens), 0))) for q in queries
            ]

        def replaying_decode(replies, how):
            pick_after = known(self.picks)
            # A reply's rows are those of its draft, and can span two calls.
            last = {"start": None, "context": ()}

            def choose(logits, owners):
                how.choose(logits, owners)
                picks = []
                for reply, rows in groupby(owners):
                    if last["start"] != (start := (reply, len(reply.tokens))):
                        last.update(start=start, context=reply.prompt + reply.tokens)
                    for _ in rows:
                        picks.append(pick_after(last["context"]) or Pick(0, 0.0, 1.0))
                        last["context"] += (picks[-1].token,)
                return picks

            decode(replies, how._replace(choose=choose))

        engine.score, engine.decode = replaying_score, replaying_decode


def _is_rough(engine):
    layer = next(iter(projections(engine.model.get_decoder()).values()))
    return isinstance(product_of(layer), HalfProduct)
