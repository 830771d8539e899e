"""Train a LoRA that moves both the tense-based year (ACY) and the stated year (DCY)."""
