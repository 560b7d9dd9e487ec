"""A loaded policy. Every dialect ends up as this."""

from collections.abc import Mapping

from msgspec import Struct

from backstay.policy import schemas
from backstay.policy.limits import Limit
from backstay.policy.patterns import Globs, is_plain_uri
from backstay.policy.rules import Binding, Rule
from backstay.policy.values import ArgumentPath, Unclear
from backstay.protocol.strict_json import Json

SERVER_REQUESTS = ("sampling", "elicitation", "roots")


class ToolRules(Struct):
    """In the order of a decision. Only the loader adds to these lists."""

    denials: list[Rule] = []  # They refuse whatever the call holds.
    bindings: list[Binding] = []
    checks: list[Rule] = []
    limits: list[Limit] = []
    holds: list[Rule] = []
    validates: bool = False
    defaulted: list[ArgumentPath] = []  # If one is missing, the schema's default is judged.


NO_RULES = ToolRules()


class Policy(Struct, frozen=True, kw_only=True):
    allows_unlisted: bool
    tools: Mapping[str, ToolRules]
    all_tools: ToolRules
    resources: bool | Globs
    prompts: bool | Globs
    restricts_resources: bool  # The file says so itself, and not only through `default`.
    warnings: tuple[str, ...]
    hide: frozenset[str] = frozenset()
    log_values: bool = False
    server_requests: frozenset[str] = frozenset(SERVER_REQUESTS)

    def hides(self, tool: str) -> bool:
        return tool in self.hide or "*" in self.hide

    def listed(self, definition: Json) -> Json:
        """A tool's definition as clients see it: without the arguments that the policy sets."""
        name, schema = definition.get("name"), definition.get("inputSchema")
        if not (isinstance(name, str) and isinstance(schema, dict)):
            return definition
        for binding in self.tools.get(name, NO_RULES).bindings:
            schema = schemas.without(schema, binding.path.keys)
        if schema is definition["inputSchema"]:
            return definition
        return {**definition, "inputSchema": schema}

    def needs_schema(self, tool: str) -> bool:
        return self.needs_schema_for(tool, {})

    def needs_schema_for(self, tool: str, arguments: Json) -> bool:
        rules = self.tools.get(tool, NO_RULES)
        if rules.denials or self.hides(tool):
            return False
        if rules.validates or self.all_tools.validates:
            return True
        try:
            return any(path.read(arguments) is None for path in rules.defaulted)
        except Unclear:
            return True

    def allows_resource(self, uri: str) -> bool:
        if isinstance(self.resources, bool):
            return self.resources
        return self.resources.match(uri) and is_plain_uri(uri)

    def allows_template(self, uri_template: str) -> bool:
        """Only if a `*` covers each variable: completion would name what else the template fits."""
        return self.allows_resource(uri_template)

    def allows_prompt(self, name: str) -> bool:
        return self.prompts if isinstance(self.prompts, bool) else self.prompts.match(name)
