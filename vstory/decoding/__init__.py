"""From scores to words: vocabularies, search and penalties."""
