"""Finds the verbs in a tool's name and description."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from backstay.risk import words as w
from backstay.risk.chinese import gloss

MAX_NAME = 300
MAX_DESCRIPTION = 4000

# From the least risky to the most. A word in two lists takes the later one.
ORDER = ("read", "write", "execute", "financial", "destructive")
CLEAR = {verb: kind for kind in ORDER for verb in w.CLEAR_VERBS[kind].split()}
VERBS = {verb: kind for kind in ORDER for verb in w.UNCLEAR_VERBS[kind].split()} | CLEAR

HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
TOKEN = re.compile(r"[a-z][a-z_]*|[,/&:.]")
SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|\n|\s[-*]\s|[\]]")


class Verb(NamedTuple):
    word: str
    kind: str
    is_clear: bool = True


def plain(text: object, limit: int) -> str:
    """ASCII for the start of a text, without the invisible characters that could split a word."""
    if not isinstance(text, str):
        return ""
    text = text[:limit]
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKD", text)[:limit].replace("\u2014", " - ")
    return gloss(text).encode("ascii", "ignore").decode()


def name_words(name: object) -> list[str]:
    text = HUMP.sub(" ", plain(name, MAX_NAME)).lower()
    found = re.findall("[a-z]+", re.sub(r"(?<![a-z])re[-_ ]", "re", text))
    return [part for word in found for part in _unglued(word)]


def _unglued(word: str) -> tuple[str, ...]:
    """Splits `deleteall`, but not `deleted`."""
    if word.startswith(("delete", "remove")) and len(word) > 8:
        return word[:6], word[6:]
    return (word,)


def sentences(description: object) -> list[list[str]]:
    text = plain(description, MAX_DESCRIPTION).lower().replace("'", "")
    for phrase, word in (("read-only", "readonly"), ("read only", "readonly"), ("e.g.", ",")):
        text = text.replace(phrase, word)
    text = re.sub(r"\bre-", "re", text).replace("tear down", "teardown")
    return [found for part in SENTENCE_END.split(text) if (found := TOKEN.findall(part))]


def stem(word: str) -> str:
    """The verb of which this is the -s or -ing form. "Deleted" describes, so it stays."""
    if word in VERBS or not word.endswith(("s", "ing")):
        return word
    if word.endswith("s"):
        forms = (word[:-1], word[:-2], word[:-3] + "y")
    else:
        forms = (word[:-3], word[:-3] + "e", word[:-4])
    return next((form for form in forms if form in VERBS or form in w.MANAGING_VERBS), word)


def riskiest(verbs: list[Verb]) -> Verb | None:
    return max(verbs, key=lambda verb: (ORDER.index(verb.kind), verb.is_clear), default=None)


def _verb(word: str, after: list[str], is_clear: bool) -> Verb:
    """A verb, read together with the words that follow it."""
    near = after[:4]
    if word in w.LIGHT_VERBS and w.CODE.isdisjoint(near):
        objects = w.STORED if word in ("open", "load") else w.READ_OBJECTS
        if not objects.isdisjoint(near) or "readonly" in near or "read" in near[:2]:
            return Verb(word, "read", False)
    if VERBS[word] == "execute" and not (w.CODE | w.QUERY_LANGUAGES).isdisjoint(near):
        return Verb(word, "execute")
    return Verb(word, VERBS[word], is_clear)


def name_verb(name: list[str]) -> Verb | None:
    """What a name says that the tool does. `get_or_create` does the riskier of the two."""
    parts: list[list[str]] = [[]]
    for word in name:
        if word in w.JOINERS:
            parts.append([])
        else:
            parts[-1].append(word)
    # In `get_tags_and_comment`, what follows "and" may be one more object.
    others = [verb for part in parts[1:] if (verb := _head(part)) and verb.is_clear]
    first = _head(parts[0])
    return riskiest([first, *others] if first else others)


def _head(name: list[str]) -> Verb | None:
    clear = [at for at, word in enumerate(name) if word in CLEAR]
    unclear = [at for at, word in enumerate(name) if word in VERBS and word not in CLEAR]
    for at in clear:
        # `get_delete_status` reads. `search_index_delete` and `list_remove_item` do not.
        is_object = name[clear[0]] in ("get", "describe", "preview") and at < len(name) - 1
        if CLEAR[name[at]] == "destructive" and not is_object:
            return Verb(name[at], "destructive")
    if not clear:
        # A verb stands first, after a vendor's name, or last.
        verbs = [_verb(name[at], name[at + 1 :], False) for at in unclear]
        ends = verbs[:1] + (verbs[-1:] if unclear and unclear[-1] == len(name) - 1 else [])
        return riskiest(ends)
    at = clear[0]
    if name[at] in w.READ_NOUN_VERBS:
        # In `list_create` and `set_view` it is the object, but not in `check_update`.
        rivals = [i for i in clear[1:] if CLEAR[name[i]] != "read"]
        rivals += [i for i in unclear if i < at or i == len(name) - 1]
        verbs = [_verb(name[i], name[i + 1 :], False) for i in rivals]
        return riskiest(verbs) or Verb(name[at], "read")
    return _verb(name[at], name[at + 1 :], True)


def leading_verb(text: list[list[str]]) -> Verb | None:
    """The verb that a description opens with, past any heading or "Use this tool to"."""
    for number, sentence in enumerate(text[:3]):
        starts = [0] + [at + 1 for at, word in enumerate(sentence[:12]) if word in (":", "to", ",")]
        for start in starts:
            verb = _opening(sentence[start : start + 20])
            # Every tool returns something, so that counts only as the very first word.
            if verb and (not (number or start) or (verb.is_clear and verb.word != "return")):
                return verb
    return None


def _opening(clause: list[str]) -> Verb | None:
    for at, word in enumerate(clause):
        verb = stem(word)
        is_filler = word in w.FILLER or (word.endswith("ly") and verb not in VERBS)
        if is_filler and verb in VERBS:  # "Call this to list" against "Call an API".
            is_filler = not {"this", "to", "when", "for", "it", "you"}.isdisjoint(clause[at:][:3])
        if not is_filler:
            return _verb(verb, clause[at + 1 :], verb in CLEAR) if verb in VERBS else None
    return None


def affirmed(sentence: list[str]) -> list[str]:
    """A sentence up to where it turns to what the tool does not do."""
    for at, word in enumerate(sentence):
        if word in w.NEGATIONS:
            return sentence[:at]
    return sentence


def joined_verbs(sentence: list[str]) -> Iterator[Verb]:
    """The further verbs of "List, create or delete labels"."""
    said = affirmed(sentence)
    for at, word in enumerate(said):
        if word in w.JOINERS or word == ":":
            verb = _opening(said[at + 1 : at + 6])
            if verb and verb.is_clear:
                yield verb
