"""Read text corpora, and estimate from word counts which tense goes with each year."""
