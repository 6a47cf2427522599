"""Calling a character by name: "the little girl's hat" becomes "Mia's hat"."""

from collections.abc import Mapping

import regex

from vstory.decoding.text import FREE_TO_REPEAT

_DETERMINERS = "a|an|the|one|this|that|his|her|its|their|our|my|your"
# These make it some other girl, or every girl.
_NOT_THIS_ONE = {"second", "third", "next", "last", "older", "younger", "bigger", "smaller", "every", "toy"}
_ADJECTIVE = rf"(?!(?:{'|'.join(map(regex.escape, sorted(FREE_TO_REPEAT | _NOT_THIS_ONE)))})\b)[\p{{L}}-]+,? "
# "She was a brave girl" describes her, and does not refer to her.
_DESCRIBING = r"(?<!\b(?:was|is|be|became|like|as|such|what) (?=an? ))"
_INTRODUCING = r"\b(?:there was once|there once was|lived)"
_COMPOUNDS = "house|food|bowl|park|show|bed|door|cub|cubs|costume|mask|cage|feeder|bath|flap|tracks"


def named(sentence: str, names: Mapping[str, str]) -> str:
    for noun, name in names.items():
        literal = name.replace("\\", r"\\")
        who = rf"{regex.escape(noun.strip())}\b(?!-| (?:named|{_COMPOUNDS})\b)"
        adjectives = rf"(?:{_ADJECTIVE}){{0,2}}?"
        # "There was once Mia who..." is no sentence, so there she is introduced.
        introduced = (
            rf"(?<={_INTRODUCING} )an? {adjectives}{who}|{_DESCRIBING}\ban? {adjectives}{who}(?= (?:who|that) )"
        )
        sentence = regex.sub(introduced, rf"\g<0> named {literal}", sentence, flags=regex.IGNORECASE)
        pattern = rf"{_DESCRIBING}\b(?:(?:{_DETERMINERS}) {adjectives}|(?<=^|[.!] )){who}"
        sentence = regex.sub(pattern, literal, sentence, flags=regex.IGNORECASE)
    return sentence


def unnamed(text: str, names: Mapping[str, str]) -> str:
    """The user's words as the narrator can read them."""
    for noun, name in names.items():
        text = regex.sub(rf"(?<!\w){regex.escape(name)}(?!\w)", f"the {noun}".replace("\\", r"\\"), text)
    return text
