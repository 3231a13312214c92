"""Makes the verb after "we" agree with a company's name."""

import re

IRREGULAR = {
    "are": "is",
    "were": "was",
    "have": "has",
    "do": "does",
    "aren't": "isn't",
    "weren't": "wasn't",
    "haven't": "hasn't",
    "don't": "doesn't",
}
_MODALS = "will would can could shall should may might must cannot ought"
_PASTS = (
    "became began bought broke brought built came caught chose dealt did drew drove fell felt found gave got grew "
    "had heard held kept knew laid led left lent lost made meant met paid ran rose said sat saw sent shot sold "
    "sought spent spoke spun stood struck stuck swung taught thought threw told took underwent understood undertook "
    "went withdrew won wound wrote beat cut hit let put set shut split"
)
_NO_VERBS = (
    "a an the this that these those we our i you they it he she there as at by for from in into of on to with and or "
    "but if when what which who how because than is was has does being been going"
)
_UNCHANGED = frozenset(f"{_MODALS} {_PASTS} {_NO_VERBS}".split())
_PRESENTS = ("need", "exceed", "proceed", "succeed", "feed", "speed", "seed", "embed", "shed", "bring", "swing")
ADVERB = (
    r"(?:(?!(?:apply|supply|rely|comply|reply|imply|multiply|fly|rally)\b)[a-z]+ly|also|just|now|still|always|never|"
    r"often|then|already|all|both|too|even|ever|again|further|first|therefore|thus|sometimes|almost|no longer|"
    r"very much|pretty much|kind of|sort of|of course|in fact|sure|once|today)"
)
_FOLLOWING = re.compile(
    rf"(?P<gap>(?: {ADVERB})* )(?P<verb>[a-z]+(?:['\u2019]t)?)\b(?![-'\u2019])"
    rf"(?:(?P<joint> (?:and|or)(?: {ADVERB})* )(?P<second>[a-z]+)\b)?",
    re.IGNORECASE,
)


def third_person(verb: str) -> str:
    """Return a verb's third person singular. Modal verbs, past tenses and words that are not verbs are unchanged."""
    plain = verb.lower().replace("\u2019", "'")
    if plain in IRREGULAR:
        new = IRREGULAR[plain]
    elif plain in _UNCHANGED or "'" in plain or (re.search(r"ed$|ing$|[^su]s$", plain) and plain not in _PRESENTS):
        return verb
    else:
        new = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|sh|ch|x|z|o)$", r"\1e", plain)) + "s"
    return new.upper() if verb.isupper() else new.capitalize() if verb[0].isupper() else new


def agreeing(rest: str) -> str:
    """Put the verb at the start of `rest`, the text that follows a subject, into the third person singular."""
    if not (found := _FOLLOWING.match(rest)):
        return rest
    verb, second = third_person(found["verb"]), found["second"] or ""
    second = third_person(second) if second and verb != found["verb"] else second
    return found["gap"] + verb + (found["joint"] or "") + second + rest[found.end() :]
