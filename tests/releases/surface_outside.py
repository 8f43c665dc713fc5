"""The commands, routes, tools and tables that programs in any language can reach."""

import typer
from litestar.routes import HTTPRoute

import mnemolog
from mnemolog.cli.app import build
from mnemolog.server import create_app, openapi
from mnemolog.server.mcp import protocol


def commands(store):
    return _command("mnemolog", typer.main.get_command(build()), set())


def _command(name, command, inherited):
    """Every command takes the root's options, so those are listed once, and checked for each."""
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    options = {flag: p for p in command.params if p not in arguments for flag in (*p.opts, *p.secondary_opts)}
    required = ["ARGUMENT" for p in arguments if p.required] + [flag for flag, p in options.items() if p.required]
    yield " ".join([name, *required])
    yield from (f"{name} takes argument {n}" for n, p in enumerate(arguments, 1) if not p.required)
    if inherited and inherited <= set(options):
        yield f"{name} takes the common options"
        options = {flag: p for flag, p in options.items() if flag not in inherited}
    for flag, option in options.items():
        yield f"{name} takes {flag}{'' if option.is_flag else ' VALUE'}"
    for own, child in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {own}", child, inherited or set(options) - {"--version"})


def routes(store):
    app = create_app(store)
    for route in app.routes:
        methods = route.methods - {"OPTIONS"} if isinstance(route, HTTPRoute) else {"ANY"}
        yield from (f"{method} {route.path_format}" for method in methods)
    document = openapi.document(app)
    components = document["components"]
    yield from (f"parameter {name}" for name in components["parameters"])
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            name = f"{method.upper()} {path}"
            yield from (f"{name} takes {p['name']} in {p['in']}" for p in operation["parameters"] if "name" in p)
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from _request(name, _resolved(content.get("schema", {}), components["schemas"]))
            for content in operation["responses"]["200"].get("content", {}).values():
                fields = _fields(content.get("schema", {}), components["schemas"], "", ())
                yield from (f"{name} gives {field}" for field in fields)


def _resolved(schema, shared):
    return shared[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _request(name, schema):
    yield f"{name} needs [{', '.join(sorted(schema.get('required', ())))}]"
    yield from (f"{name} takes {field}" for field in schema.get("properties", ()))


def _fields(schema, shared, path, within):
    """Down to a type that the library exports, whose fields are among the promises to Python programs."""
    if not isinstance(schema, dict) or (reference := schema.get("$ref")) in within:
        return
    if reference and (title := reference.rpartition("/")[2]) in mnemolog.__all__:
        yield f"{path}: {title}".removeprefix(": ")
        return
    schema, within = _resolved(schema, shared), (*within, reference) if reference else within
    for part in schema.get("anyOf", ()):
        yield from _fields(part, shared, path, within)
    yield from _fields(schema.get("items"), shared, f"{path}[]", within)
    for field, part in schema.get("properties", {}).items():
        yield (place := f"{path}.{field}".removeprefix("."))
        yield from _fields(part, shared, place, within)


def tools(store):
    for tool in protocol._listing():
        yield from _request(tool.name, tool.input_schema)
        yield from (f"{tool.name} gives {field}" for field in _fields(tool.output_schema, {}, "", ()))


def tables(store):
    for table in store.audit.tables():
        found = store.audit.sql(f"select * from {table} limit 0")
        yield from (f"{table}.{name} {kind}" for name, kind in zip(found.columns, found.types, strict=True))
    for report in mnemolog.REPORTS.values():
        yield from (f"report {report.name} gives {name} {kind}" for name, kind in report.columns.items())
