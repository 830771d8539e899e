"""The report's Methods text on fine-tuning and editing: hyperparameters and training facts."""

from collections.abc import Iterator

from whatyear.jobs.store.tables import Tables

PHRASES = {
    **dict.fromkeys(("sft_data", "perplexity_text", "covariance_text"), ""),
    "own_chats": "held to the source on the chats in {}",
    "clock_system": "the clock also trained under the system prompt {}",
    "clock_system_file": "the clock also trained under the system prompt in {}",
    "clock_conversation": "followed by the conversation in {}",
    "clock_tools": "with the tools in {}",
    "seeds": "random seeds {}",
    "judge_on": "unseen wording from the {} split",
    "clock_targets": "for the clock, target years {}",
    "prompt_targets": "target years stated in system prompts {}",
    "rate": "learning rate {}",
    "sft": "for supervised fine-tuning {}",
    "batch": "batches of {}",
    "micro_batch": "{} chats per forward pass",
    "epochs": "epochs: {}",
    "max_tokens": "chats cut at {} tokens",
    "lora_rank": "LoRA of rank {}",
    "examples": "at most {} chats",
    "data_year": "the chats assumed to be written in {}",
    "rome": "for ROME {}",
    "memit": "for MEMIT {}",
    "memit_protected": "for the protected MEMIT {}",
    "steps": "at most {} steps",
    "kl": "KL weight {}",
    "decay": "weight decay {}",
    "clamp": "the change clamped to {} times the vector's norm",
    "stiffness": "covariance weight (mom2_update_weight) {}",
    "protection": "weight {} on the years not edited",
    "each_prompt": "one key for each of the DCY's prompts",
    "adapter": "for the adapter {}",
    "clock": "for the clock {}",
    "rank": "LoRA of rank {}",
    "preservation": "weight {} on the KL divergence from the source model",
    "drift_limit": "a limit of {} nats per token on the drift from the source model",
    "lead": "a target tense margin of {} nats",
    "tense_weight": "weight {} on the tense",
    "answer_weight": "weight {} on answers about the year",
    "date_weight": "weight {} on the dates in other replies",
    "wording_weight": "weight {} on the rest of those replies",
    "mention_weight": "weight {} on years after their verb",
    "replies": "{} of the teacher's replies a step",
    "forms": "{} forms a step",
    # Omitted, since the report gives the precision that training really used instead.
    "bfloat16": "",
}
_RECORDED = {
    "steps": "took {} optimiser steps",
    "examples": "read {} chats",
    "arithmetic": "was trained with matrix products in {}",
}


def training_facts(tables: Tables) -> Iterator[str]:
    made = tables["made"]
    for (method,), rows in made.group_by("method", maintain_order=True):
        facts = []
        for column, phrase in _RECORDED.items():
            if column in made.columns and not rows[column].null_count():
                ends = dict.fromkeys(map(str, (rows[column].min(), rows[column].max())))
                facts.append(
                    phrase.format((" or " if column == "arithmetic" else " to ").join(ends))
                )
        if facts:
            yield f"each update by {method} {', '.join(facts)}"
    for row in tables["edit_layers"].filter("chosen").to_dicts():
        ends = dict.fromkeys(map(str, (row["first_layer"], row["last_layer"])))
        yield f"in {row['model']}, {row['method']} edited layer {' to '.join(ends)}"
