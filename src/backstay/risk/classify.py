"""Rates a tool from its definition alone. docs/classifier.md explains the rules."""

from collections.abc import Iterator

from msgspec import Struct

from backstay.protocol.strict_json import Json
from backstay.risk import words as w
from backstay.risk.arguments import Arguments
from backstay.risk.wording import (
    ORDER,
    Verb,
    affirmed,
    joined_verbs,
    leading_verb,
    name_verb,
    name_words,
    riskiest,
    sentences,
    stem,
)

SEVERITIES = ("low", "medium", "high", "critical")
EFFECTS = {
    "read": "only reads",
    "write": "changes something",
    "execute": "runs something",
    "financial": "moves money",
    "destructive": "can delete",
}

Clue = tuple[str, str]  # A category, and the reason for it. Reasons quote only our own word lists.


class Rating(Struct, frozen=True):
    category: str
    severity: str
    evidence: str


class Tool:
    """A definition, taken apart into words."""

    def __init__(self, definition: Json) -> None:
        self.name = name_words(definition.get("name"))
        self.text = sentences(definition.get("description")) or sentences(definition.get("title"))
        self.opening = affirmed(self.text[0]) if self.text else []
        self.summary = {*self.name, *self.opening}
        self.arguments = Arguments(definition.get("inputSchema"))
        self.named = name_verb(self.name)
        self.lead = leading_verb(self.text)


def classify(definition: Json) -> Rating:
    """The riskiest thing that the name, description, schema or annotations give away."""
    fields = definition if isinstance(definition, dict) else {}
    tool = Tool(fields)
    main = _main_clue(tool)
    reads = main is not None and main[0] == "read"
    clues = [main] if main else []
    for finder in (_actions, _deleting, _paying, _running, _writing):
        clues += finder(tool, reads)
    if clues:
        category, reason = max(clues, key=lambda clue: ORDER.index(clue[0]))
        severity, aggravation = _severity(tool, category)
        evidence = f"It {EFFECTS[category]}: {reason}{aggravation}."
    else:
        category, severity, evidence = "other", "medium", "Its definition does not say what it does."
    return _annotated(Rating(category, severity, evidence), tool, fields.get("annotations"))


def _main_clue(tool: Tool) -> Clue | None:
    """What the name and the description's first verb say, the clearer of the two winning."""
    named, lead = tool.named, tool.lead
    by_name = named and (named.kind, f'its name says "{named.word}"')
    by_lead = lead and (lead.kind, f'its description says "{lead.word}"')
    if not lead:
        noun = _first(tool.name[-1:], w.READ_NOUNS)
        if noun and (not named or named.word == noun):
            return "read", f'its name asks for "{noun}"'
        return by_name
    if not named:
        return by_lead
    if ORDER.index(lead.kind) > ORDER.index(named.kind):
        return by_lead if lead.is_clear or not named.is_clear else by_name
    # A word such as "build" or "comment" may be a noun, and the description can show that it is.
    may_be_noun = not named.is_clear and (named.kind == "write" or _has_reading_word(tool))
    if may_be_noun and lead.kind == "read" and lead.word != "return":
        return by_lead
    if not named.is_clear and named.kind == "execute" and lead.kind == "write" and lead.is_clear:
        return by_lead
    return by_name


def _has_reading_word(tool: Tool) -> bool:
    return tool.name[-1] in w.READ_NOUNS or not w.READ_NOUN_VERBS.isdisjoint(tool.name)


def _actions(tool: Tool, reads: bool) -> Iterator[Clue]:
    """The riskiest of the things that a tool with several uses offers."""
    arguments = tool.arguments
    if reads and tool.named and tool.named.is_clear and not w.ABOUT_ACTIONS.isdisjoint(tool.name):
        return
    offered = [name_verb(choice) for choice in arguments.actions]
    verb = riskiest([each for each in offered if each and (each.is_clear or not reads)])
    if verb and (verb.kind != "read" or all(offered)):
        yield verb.kind, f'its actions include "{verb.word}"'
    if not reads:
        for choice in arguments.modes:
            if word := _first(choice[:1], w.DELETING):
                yield "destructive", f'one of its modes is "{word}"'
    if word := _deleting_word(arguments.action_prose):
        yield "destructive", f'its actions include "{word}"'
    if not (tool.named and tool.named.is_clear and reads):
        for verb in joined_verbs(tool.opening):
            if verb.kind != "read":
                yield verb.kind, f'its description also says "{verb.word}"'


def _deleting(tool: Tool, reads: bool) -> Iterator[Clue]:
    manages = _first([*tool.name, *map(stem, tool.opening[:2])], w.MANAGING_VERBS)
    if reads:
        for sentence in tool.text:
            if word := _own_deleting(affirmed(sentence)):
                yield "destructive", f'its description also says "{word}"'
        return
    named = tool.named
    has_one_job = named and named.word not in w.BROAD_VERBS and named.kind != "execute"
    is_open = manages or not has_one_job or tool.arguments.named(w.ACTION_ARGUMENTS)
    if is_open and (word := _deleting_word([affirmed(each) for each in tool.text])):
        yield "destructive", f'its description mentions "{word}"'
    for sentence in tool.text:
        if word := _own_deleting(affirmed(sentence)):
            yield "destructive", f'its description also says "{word}"'
    for name in tool.arguments.names:
        if word := _first(name[:1], w.DELETING_FLAGS):
            yield "destructive", f'it takes a "{word}" argument'
    if manages and not tool.arguments.actions and not (named and named.is_clear):
        yield "destructive", "it manages something and sets no bounds on how"


def _deleting_word(text: list[list[str]]) -> str | None:
    for sentence in text:
        for token in sentence:
            if word := _first([stem(part) for part in token.split("_")], w.DELETING):
                return word
    return None


def _own_deleting(sentence: list[str]) -> str | None:
    """Finds "and deletes" or "will permanently delete", which speak of the tool itself."""
    for before, word in zip([".", *sentence], sentence, strict=False):
        if word.removesuffix("s") in w.DELETING_FLAGS | {"erase"}:
            is_finite = word.endswith("s") and before in (".", "and", "also", "then", "it", "tool")
            if is_finite or before in ("permanently", "will", "then"):
                return word
    return None


def _paying(tool: Tool, reads: bool) -> Iterator[Clue]:
    if reads and tool.named and tool.named.kind == "read":
        return
    for said in (tool.name, [] if reads else [stem(word) for word in tool.opening[:6]]):
        verb = _first(said, w.PAYING_VERBS)
        if verb and not (reads and _has_reading_word(tool)):
            rest = [word for word in said if word != verb]
            money = _first(rest, w.MONEY)
            if verb in w.MOVING_VERBS:
                money = money or _first(rest, w.MOVABLE_MONEY)
                money = money or tool.arguments.named(w.PAYMENT_ARGUMENTS)
            if money:
                yield "financial", f'it speaks of "{verb}" and "{money}"'


def _running(tool: Tool, reads: bool) -> Iterator[Clue]:
    named = tool.named
    has_verb = named and named.is_clear
    if not has_verb and not tool.arguments.actions:
        argument = tool.arguments.named(w.CODE_ARGUMENTS)
        if argument and (not reads or (tool.lead and tool.lead.word == "evaluate")):
            yield "execute", f'it takes a "{argument}" argument'
    verb = named or tool.lead
    if verb and verb.word not in w.LIGHT_VERBS and verb.word not in ("query", "write"):
        return
    language = tool.arguments.named(w.QUERY_LANGUAGES) or _first(tool.summary, w.QUERY_LANGUAGES)
    said = {word for sentence in tool.text for word in affirmed(sentence)}.union(tool.name)
    is_limited = not {"readonly", "select", "read"}.isdisjoint(said)
    if language and (not is_limited or not w.WRITING_STATEMENTS.isdisjoint(said - {"any"})):
        yield "execute", f'it takes "{language}" text that is not limited to reading'
        if word := _first(said, w.DELETING):
            yield "destructive", f'its statements may "{word}"'


def _writing(tool: Tool, reads: bool) -> Iterator[Clue]:
    verbs = [verb for verb in (tool.named, tool.lead) if verb]
    if any(verb.word in w.PRODUCING_VERBS or verb.word in w.LIGHT_VERBS for verb in verbs):
        for name in tool.arguments.names:
            if _first(name, w.DESTINATION_WORDS) and _first(name, w.PLACE_WORDS):
                yield "write", "it takes a place to save its output"
    is_sure = reads and tool.named and tool.named.is_clear
    if reads and not is_sure and (word := tool.arguments.named(w.CAUTION_ARGUMENTS)):
        yield "write", f'it takes a "{word}" argument'


def _severity(tool: Tool, category: str) -> tuple[str, str]:
    """The category's own severity, or the next one up with the reason for it."""
    bulk = _first(tool.summary, w.BULK)
    if category == "read":
        level, word = 0, _first(tool.name, w.SECRETS)
    elif category == "write":
        level, word = 1, bulk or _first(tool.name, w.PRIVILEGES)
    elif category == "execute":
        level, word = 2, _first(tool.summary, w.CODE) or tool.arguments.named(w.CODE_ARGUMENTS)
    elif category == "destructive":
        offered = [word for choice in tool.arguments.actions for word in _bulk_delete(choice)]
        level, word = 2, bulk or _first(offered, w.BULK) or _first(tool.name[-1:], w.CONTAINERS)
    else:
        level, word = 3, None
    if word:
        return SEVERITIES[level + 1], f', and "{word}" raises the stakes'
    return SEVERITIES[level], ""


def _bulk_delete(choice: list[str]) -> list[str]:
    verb: Verb | None = name_verb(choice)
    return choice if verb and verb.kind == "destructive" else []


def _annotated(rating: Rating, tool: Tool, annotations: object) -> Rating:
    """A server is believed when it warns of a tool, and not when it vouches for one."""
    hints = annotations if isinstance(annotations, dict) else {}
    read_only = hints.get("readOnlyHint")
    # The protocol gives destructiveHint no meaning on a read-only tool, and SDKs leave it on.
    warns = hints.get("destructiveHint") is True and read_only is not True
    if warns and rating.category not in ("destructive", "financial"):
        severity = max(rating.severity, _severity(tool, "destructive")[0], key=SEVERITIES.index)
        return Rating("destructive", severity, "Its server marks it as destructive.")
    if read_only is False and rating.category == "read":
        return Rating("write", "medium", "Its server marks it as not read-only.")
    return rating


def _first(said: list[str] | set[str], wanted: frozenset[str]) -> str | None:
    """The wanted word that was said; of several, the first in the alphabet."""
    return min(wanted.intersection(said), default=None)
