"""Feeds YAML to a builder. Scalars follow the core schema of YAML 1.2, so `no` is text."""

import re
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from backstay.documents.builder import Builder

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<decimal>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<endless>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)


def feed_yaml(text: str, builder: Builder) -> None:
    line = 1
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            line = event.start_mark.line + 1
            _feed(event, line, builder)
    except MarkedYAMLError as error:
        message = _explain(error)
        if (space := text.find("\xa0")) >= 0:
            line = text.count("\n", 0, space) + 1
            message += f" Line {line} has a no-break space, which YAML does not take for a space."
        raise builder.error(error.problem_mark.line + 1, message) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise builder.error(line, f"U+{error.character:04X} is a control character.") from None
    except (ValueError, ArithmeticError):
        raise builder.error(line, "a number or an escape is out of range.") from None
    except AssertionError:  # How the parser meets a version that it does not know.
        raise builder.error(line, "the %YAML line must name version 1.2.") from None


def _feed(event: Any, line: int, builder: Builder) -> None:
    if getattr(event, "tag", None) is not None:
        raise builder.error(line, "YAML tags are not supported. If this is text, quote it.")
    if isinstance(event, events.ScalarEvent):
        if event.value == "<<" and event.style is None and builder.wants_key():
            builder.expect_merge()
        is_text = event.style is not None or builder.wants_key()
        value = event.value if is_text else _plain(event.value)
        builder.scalar(line, value, len(event.value) or 1, event.anchor)
    elif isinstance(event, events.CollectionStartEvent):
        builder.open(line, isinstance(event, events.MappingStartEvent), event.anchor)
    elif isinstance(event, events.CollectionEndEvent):
        builder.close()
    elif isinstance(event, events.AliasEvent):
        builder.alias(line, event.anchor)
    elif isinstance(event, events.DocumentStartEvent) and builder.root is not None:
        raise builder.error(line, "a second document starts here, but a file holds only one.")


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if number.lastgroup == "endless" or len(text) > 1000:
        raise ValueError
    if number.lastgroup == "decimal":
        return Decimal(text)
    return int(text, 0 if number.lastgroup == "based" else 10)


def _explain(error: MarkedYAMLError) -> str:
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f", {error.context} from line {error.context_mark.line + 1}"
    if "'\\t'" in message:
        return f"{message}. Indent with spaces, not tabs."
    if "escape" in message:
        return f"{message}. Put text that has backslashes in single quotes."
    return f"{message}."
