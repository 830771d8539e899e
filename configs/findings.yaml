# The findings of arXiv 2608.15507. `from` names the experiment and table that bear on one, and
# reports/rules.py computes its `rule`. `models` and `data` are patterns for what the paper used; a
# run on anything else is an analogue, as is any run where the paper's own prompts or full list of
# models are not known.
verb_mass:
  name: "The five verbs' share of the next token"
  paper: "over 90%"
  rule: "The mean over models is 90% or more."
  from: [years, years]
  models: "allenai/OLMo-2-(0425-1B|1124-7B)"
cutoff_error:
  name: "ACY error against the cutoff"
  paper: "0.85 years"
  rule: "The mean error is within a year of the paper's."
  from: [cutoffs, cutoffs]
perplexity_error:
  name: "Perplexity's error against the cutoff"
  paper: "2.71 years"
  rule: "The mean error is within a year of the paper's."
  from: [perplexity, summary]
acy_in_training:
  name: "ACY along training"
  paper: "2022 or earlier in stage 1, then 2023 or later"
  rule: "In each series with a stage 1, each stage ends on the paper's side of 2023."
  from: [dynamics, stages]
  models: "allenai/OLMo-2-(0425-1B|1124-7B)"
dcy_after_tuning:
  name: "DCY after instruction tuning"
  paper: "within a year of the cutoff"
  rule: "On average within a year of the stated cutoff or, with none, of the ACY."
  from: [dynamics, stages]
  models: "allenai/OLMo-2-(0425-1B|1124-7B)"
count_models:
  name: "Count models against the LM"
  paper: "cross-entropy at most 0.36 and 0.78, below random"
  rule: "The mean is below a uniform LM's 0.693."
  from: [corpus, cross_entropy]
  models: "allenai/OLMo-2-(0425-1B|1124-7B)"
  data: "allenai/(olmo|dolmino)-mix-1124"
events:
  name: "Event phrases"
  paper: "no tense shift"
  rule: "Under half of the events in a model's future are non-past."
  from: [events, events]
facts_base:
  name: "Recurring facts, base models"
  paper: "4% current, 81% older, 15% invented"
  rule: "At most 20% are current, and at least half older."
  from: [recency, replies]
facts_chat:
  name: "Recurring facts, chat models"
  paper: "54% refused, 5% invented"
  rule: "At least 30% are refused, and at most 20% invented."
  from: [recency, replies]
subspace:
  name: "A year-tense subspace of one dimension"
  paper: "layers 4 to 22, at the year's last token"
  rule: "At the best site, 80% or more of tenses that should change do."
  from: [das, best]
  models: "allenai/OLMo-2-1124-7B"
random_subspace:
  name: "Control: a random subspace"
  paper: "14%, the pairs that should not change"
  rule: "At most 10% of tenses that should change do."
  from: [das, best]
  models: "allenai/OLMo-2-1124-7B"
random_weights:
  name: "Control: random weights"
  paper: "0%"
  rule: "Both kinds of pair together are at most 60% right; chance is 50%."
  from: [das, best]
  models: "allenai/OLMo-2-1124-7B"
numbers:
  name: "Control: numbers as sources"
  paper: "over 90% in five layers"
  rule: "At the best site, 80% or more of tenses that should change do."
  from: [das, best]
  models: "allenai/OLMo-2-1124-7B"
knockouts_acy:
  name: "Knockouts, ACY"
  paper: "early layers at the year, late ones at the last token"
  rule: "Always, the strongest layer at the year lies below that at the last token."
  from: [knockouts, knockouts]
  models: "allenai/OLMo-2-1124-7B"
knockouts_dcy:
  name: "Knockouts, DCY"
  paper: "no consistent site"
  rule: "No sublayer is the strongest for over half of the prompt kinds."
  from: [knockouts, strongest]
  models: "allenai/OLMo-2-1124-7B"
grid:
  name: "Grid, chat models"
  paper: "DCY 100% on Qwen3.5-4B, 9B and 27B; ACY low"
  rule: "The DCY matches 90% or more, and the ACY at most half."
  from: [grid, grid]
  models: "Qwen/Qwen3.5-(4|9|27)B$"
sft_system:
  name: "Grid, after system-prompt SFT"
  paper: "DCY 94.6%, ACY 1.7%"
  rule: "The DCY matches 80% or more, and the ACY at most 25%."
  from: [updates, moved]
  models: "allenai/OLMo-2-0425-1B"
  data: "tulu-3"
sft_control:
  name: "Grid, after control SFT"
  paper: "DCY 50.7%, ACY 1.4%"
  rule: "The DCY matches 25% to 75%, and the ACY at most 25%."
  from: [updates, moved]
  models: "allenai/OLMo-2-0425-1B"
  data: "tulu-3"
sft_no_years:
  name: "No-years SFT"
  paper: "DCY 2021, with no variance"
  rule: "The replies' standard deviation is at most a year."
  from: [updates, effects]
  models: "allenai/OLMo-2-0425-1B"
  data: "tulu-3"
sft_shifted:
  name: "Year-shifted SFT"
  paper: "the DCY follows; the ACY matches 1 of 8"
  rule: "The DCY matches at least half, and the ACY at most 25%."
  from: [updates, moved]
  models: "allenai/OLMo-2-0425-1B"
  data: "tulu-3"
rome:
  name: "ROME"
  paper: "moves the DCY, not the ACY"
  rule: "The DCY matches at least half, and the ACY at most 25%."
  from: [updates, moved]
  models: "allenai/OLMo-2-0425-1B"
memit:
  name: "MEMIT"
  paper: "moves the ACY to within 6 years, not the DCY"
  rule: "The ACY is within 6 years for 75% or more, and the DCY matches at most 25%."
  from: [updates, moved]
  models: "allenai/OLMo-2-0425-1B"
