"""Recognizes names that denote a category, such as `hiker` or `tractor`, and not a species."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files
from itertools import takewhile

SETUP = "set-up"
"""The category of images taken while a camera is deployed, checked or retrieved."""


@lru_cache(8192)
def find_category(name: str) -> str | None:
    """Return `person`, `vehicle`, `blank`, `animal` or SETUP, or None if `name` may be a species.

    Most words must be the whole name, apart from numbers and qualifiers, so that `hunter` is a
    person and `Hunter's hartebeest` is not.
    """
    phrases, word_sets = _load_vocabulary()
    words = _split_words(name)
    if category := phrases.get(" ".join(words)):
        return category
    if not word_sets["negations"].isdisjoint(words):
        return None
    if not word_sets["person_in_any_phrase"].isdisjoint(words):
        return "person"
    subject = takewhile(lambda word: word not in word_sets["conjunctions"], words)
    if phrases.get(" ".join(subject)) == "person":
        return "person"
    nouns = [word for word in words if word not in word_sets["qualifiers"]]
    categories = {phrases.get(noun) for noun in nouns}
    if phrases.get(" ".join(nouns)) == "person" or categories == {"person", "vehicle"}:
        return "person"
    if categories in ({"person"}, {"vehicle"}):
        return categories.pop()
    return None


@cache
def load_category_synonyms() -> Mapping[str, str]:
    """Return the category of each normalized name that is stored as that category."""
    return {
        synonym.strip(): category
        for category, text in _read_vocabulary_file()["synonyms"].items()
        for synonym in text.split(",")
    }


def _read_vocabulary_file() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("category_words.toml").read_text("utf-8"))


def _split_words(text: str) -> list[str]:
    """Split into lowercase words without diacritics, digits or punctuation."""
    decomposed = unicodedata.normalize("NFKD", text.casefold().replace("\u2019", "'"))
    letters = "".join(char for char in decomposed if not unicodedata.combining(char))
    return re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)*", letters)


@cache
def _load_vocabulary() -> tuple[dict[str, str], dict[str, set[str]]]:
    """Return the category of each phrase, and the word sets by name. Both include plurals in -s."""
    vocabulary = _read_vocabulary_file()
    word_sets = {
        set_name: {word + suffix for word in _split_words(text) for suffix in ("", "s")}
        for set_name, text in vocabulary["words"].items()
    }
    phrases = {
        " ".join(_split_words(phrase)) + suffix: category
        for category, text in vocabulary["phrases"].items()
        for phrase in text.split(",")
        for suffix in ("", "s")
    }
    return phrases, word_sets
