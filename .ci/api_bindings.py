"""Lists what the C headers and the Python package promise, one fact a line, and holds them to the last release.

It takes the verbs of .ci/api. It reads only their text, so that nothing has to be built.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LISTINGS = Path("api/bindings")
CLOSED_STRUCTS = ("lowp_matrix", "lowp_operand")  # the others start with their size, and may grow


def declarators(text: str) -> Iterator[tuple[str, str]]:
    """Gives the type and the name of each thing in a declaration such as "const char *a, *b" or "int (*f)(void *p)"."""
    if pointer := re.fullmatch(r"(.*)\(\*(\w+)\)\((.*)\)", text):
        yield f"{pointer[1]}(*)({parameters(pointer[3])})", pointer[2]
    elif plain := re.fullmatch(r"((?:const )?\w+) (\**\w+(?:, \**\w+)*)", text):
        for name in plain[2].split(", "):
            yield f"{plain[1]} {'*' * name.count('*')}".strip(), name.lstrip("*")
    else:
        raise ValueError(f"cannot list the declaration {text!r}")


def parameters(text: str) -> str:
    return text if text == "void" else ", ".join(kind for part in text.split(", ") for kind, _ in declarators(part))


def c_facts(header: str) -> Iterator[str]:
    text = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", header, flags=re.DOTALL)
    for name, value in re.findall(r"^#define (\w+) (.*?) *$", text, re.MULTILINE):
        yield f"#define {name}" + ("" if name == "LOWP_VERSION" else f" {value}")
    text = " ".join(re.sub(r"^#.*", "", text, flags=re.MULTILINE).split())
    while text := text.lstrip():
        if m := re.match(r"typedef struct (\w+) \{ (.*?); \} \1;", text):
            fields = [field for part in m[2].split("; ") for field in declarators(part)]
            yield from (f"{m[1]}: field {i:02} is {kind} {name}" for i, (kind, name) in enumerate(fields))
            if m[1] in CLOSED_STRUCTS:
                yield f"{m[1]}: has {len(fields)} fields"
        elif m := re.match(r"(?:typedef )?enum (\w*) ?\{ (.*?) \} ?\1;", text):
            yield from (f"{m[1] or 'enum'}: {constant}" for constant in m[2].split(", "))
        elif m := re.match(r"typedef (\w+) (\w+);", text):
            yield f"{m[2]}: is {m[1]}"
        elif m := re.match(r"([\w: ]+ \**)(\w+)\(([^()]*)\)(;| \{.*?; \}(?= |$))", text):
            yield f"{m[2]}: function ({parameters(m[3])}) {m[1].strip()}"
        else:
            raise ValueError(f"cannot list the declaration {text[:80]!r}")
        text = text[m.end() :]


def function_facts(name: str, function: ast.FunctionDef, known: dict[str, ast.stmt]) -> Iterator[str]:
    """Annotations are left out, since widening one breaks nothing."""
    a = function.args
    positional = [p.arg for p in a.posonlyargs + a.args if p.arg != "self"]
    keywords = [p.arg for p in a.kwonlyargs]
    defaults = dict(zip(positional[::-1], a.defaults[::-1], strict=False)) | {
        keyword: value for keyword, value in zip(keywords, a.kw_defaults, strict=True) if value
    }
    yield f"{name}: requires ({', '.join(p for p in positional + keywords if p not in defaults)})"
    yield from (f"{name}: argument {i} is {p}" for i, p in enumerate(positional))
    if a.kwarg:  # **options: Unpack[SomeOptions]
        assert isinstance(a.kwarg.annotation, ast.Subscript)
        keywords += attributes(known[ast.unparse(a.kwarg.annotation.slice)])
    yield from (f"{name}: keyword {p}" for p in positional + keywords)
    yield from (f"{name}: {p} defaults to {ast.unparse(value)}" for p, value in defaults.items())


def attributes(node: ast.stmt) -> list[str]:
    assert isinstance(node, ast.ClassDef)
    return [ast.unparse(s.target) for s in node.body if isinstance(s, ast.AnnAssign)]


def is_public(name: str) -> bool:
    return not name.startswith("_") or name.endswith("__") and name not in ("__repr__", "__reduce__")


def class_facts(name: str, node: ast.ClassDef, known: dict[str, ast.stmt]) -> Iterator[str]:
    yield f"{name}: class"
    yield from (f"{name}: derives from {ast.unparse(base).split('[')[0]}" for base in node.bases)
    yield from (f"{name}: attribute {a}" for a in attributes(node) if is_public(a))
    if any("dataclass" in ast.unparse(d) for d in node.decorator_list):
        yield from (f"{name}: argument {i} is {a}" for i, a in enumerate(attributes(node)))
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and is_public(method.name):
            yield from function_facts(f"{name}.{method.name}", method, known)


def python_facts(package: Path) -> Iterator[str]:
    trees = {path.stem: ast.parse(path.read_text()) for path in package.glob("*.py")}
    # The structs of _library share names with the package's own classes.
    nodes = [node for stem, tree in trees.items() if stem != "_library" for node in tree.body]
    known: dict[str, ast.stmt] = {n.name: n for n in nodes if isinstance(n, (ast.FunctionDef, ast.ClassDef))}
    for stem in filter(is_public, trees):
        module = "lowp" if stem == "__init__" else f"lowp.{stem}"
        listed = next(
            s for s in trees[stem].body if isinstance(s, ast.Assign) and ast.unparse(s.targets[0]) == "__all__"
        )
        for name in ast.literal_eval(listed.value):
            match known.get(name):
                case ast.FunctionDef() as function:
                    yield from function_facts(f"{module}.{name}", function, known)
                case ast.ClassDef() as node:
                    yield from class_facts(f"{module}.{name}", node, known)
                case _:
                    yield f"{module}.{name}: exists"


def main(verb: str) -> None:
    now = {
        "c.txt": sorted(fact for header in Path("c").glob("lowp*.h") for fact in c_facts(header.read_text())),
        "python.txt": sorted(python_facts(Path("python/lowp"))),
    }
    for name, facts in now.items():
        current, released = LISTINGS / "current" / name, LISTINGS / "released" / name
        text = "".join(fact + "\n" for fact in facts)
        if verb == "release":
            released.write_text(text)
        if broken := sorted(set(released.read_text().splitlines()) - set(facts)):
            sys.exit(f"api: these promises of {released} are no longer true:\n" + "\n".join(broken))
        if verb != "check":
            current.write_text(text)
        if current.read_text() != text:
            sys.exit(f"api: {current} is out of date; run `.ci/api record`")


if __name__ == "__main__":
    main(sys.argv[1])
