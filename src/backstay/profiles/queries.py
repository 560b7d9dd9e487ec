"""The JSONPath library, set up so that a broken pattern is an error. Slow to import."""

from typing import Any

from jsonpath import JSONPathEnvironment
from jsonpath.filter import StringLiteral
from jsonpath.function_extensions import Match, Search
from jsonpath.token import Token


class _Environment(JSONPathEnvironment):
    """By the standard, a broken pattern matches nothing, which would switch its rule off."""

    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        self.function_extensions |= {"match": Match(debug=True), "search": Search(debug=True)}

    def validate_function_extension_signature(self, token: Token, args: list[Any]) -> list[Any]:
        args = super().validate_function_extension_signature(token, args)
        if token.value in ("match", "search") and isinstance(args[1], StringLiteral):
            self.function_extensions[token.value]("", args[1].value)
        return args


compile_query = _Environment().compile
