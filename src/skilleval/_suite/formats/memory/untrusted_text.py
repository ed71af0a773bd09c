"""What an agent program would act on by itself, before its model decides anything, in an untrusted suite's text."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from skilleval._core.case import Case
from skilleval._core.paths import relative_path
from skilleval._io.memory_files import name_faults
from skilleval._io.text import decode
from skilleval._parsing.document import Node
from skilleval._parsing.frontmatter import split_front_matter
from skilleval._suite.config import Config
from skilleval._suite.formats.memory.untrusted_files import kind_fault, may_be_instructions
from skilleval._suite.templates import case_fields, render, rendered_length

_LONGEST_REQUEST = 200_000
_MOST_SENT = 32 * 2**20
_LONGEST_SKILL_TEXT = 200_000
_LONGEST_FRONT_MATTER = 10_000

NOT_ALLOWED = "not allowed in an untrusted suite"
_HIDDEN_ALLOWED = (".gitignore", ".gitkeep", ".keep", ".editorconfig", ".env.example", ".ds_store")
# These are refused even in a folder of data.
# With a HEAD, git takes a folder for a repository, and runs the commands in the config file beside it.
_SETTINGS = re.compile(r"(.*/)?(opencode\.jsonc?|bunfig\.toml|agents/openai\.ya?ml|head|.*~\d+(\.\w*)?(/.*)?)")
_FRONT_MATTER = (
    *("name", "description", "license", "compatibility", "metadata", "version", "author", "tags"),
    *("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable"),
)
_INSTRUCTIONS = re.compile(r"(.*/)?(claude|agents|gemini)(\.\w+)?\.md")
_INLINE_SHELL = re.compile(r"!`|```!")
_PLACEHOLDER_AFTER_MARK = re.compile(r"(!|```)\$(\d|\{|ARGUMENTS)")
_ANY_NAME_AFTER_MARK = re.compile(r"(!|```)\$\S")
# Such as `#REF!` and `println!`. Claude Code runs a command only after white space. OpenCode runs any, so its backend
# does not give it such a skill as a command.
_WORD_WITH_MARK = re.compile(r"(?<=`)([#\w/]*[A-Za-z0-9])!(?=`)")
_MENTION = re.compile(r"""(?<![A-Za-z0-9])@(?=\S)(?:"[^"\n]*+)?(?:\\ |\S)*+""")
_LEADS_OUT = re.compile(r"""(?<![A-Za-z0-9])@["'`]?([/\\~]|[A-Za-z]:[/\\]|file:)|\.\\?\.([/\\"]|$)|\$[\w{]""")
_COMMAND = re.compile(r"[\s\ufeff]*+(!|/[^\s/]*+(?!/))")


def path_fault(name: str) -> str | None:
    """Why a file or folder of this name may not be in a workspace."""
    try:
        path = relative_path(name)
    except ValueError as error:
        return str(error)
    for _, fault in name_faults({name: path}):
        return fault
    folded = unicodedata.normalize("NFKC", path).casefold()
    *folders, last = folded.split("/")
    if not path.isprintable() or ":" in path or any(part != part.strip().rstrip(".") for part in (*folders, last)):
        return "on some systems this name stands for another. Use no colon or control character, and no final dot."
    is_hidden = any(part.startswith(".") for part in folders) or (last.startswith(".") and last not in _HIDDEN_ALLOWED)
    if is_hidden or _SETTINGS.fullmatch(folded):
        return f"an agent or git may read its settings from this name, so it is {NOT_ALLOWED}. Rename or remove it."
    return None


def file_faults(files: Mapping[str, bytes], *, is_skill: bool) -> Iterator[tuple[str, str]]:
    """Each of a skill's or a case's files that may not be in a workspace, and why."""
    paths = {}
    for name in files:
        if fault := path_fault(name):
            yield name, fault
        else:
            paths[name] = relative_path(name)
    # A skill's files may all be in one folder, as in an archive.
    tops = {path.partition("/")[0] for path in paths.values()}
    wrapper = f"{tops.pop()}/" if is_skill and len(tops) == 1 else ""
    for name, path in paths.items():
        content = files[name]
        folded = unicodedata.normalize("NFKC", path.removeprefix(wrapper)).casefold()
        if fix := kind_fault(folded, content, is_in_skill=is_skill):
            yield name, f"an agent program may read its settings from such a file here, so it is {NOT_ALLOWED}. {fix}"
        elif posixpath.basename(folded) == "skill.md":
            yield from ((name, fault) for fault in _skill_text_faults(content))
        elif _INSTRUCTIONS.fullmatch(folded) or (not is_skill and may_be_instructions(path)):
            yield from ((name, fault) for fault in _include_faults(decode(content)))
    yield from name_faults(paths)


def _skill_text_faults(content: bytes) -> Iterator[str]:
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        yield "this is not UTF-8. Save it as UTF-8."
        return
    if len(text) > _LONGEST_SKILL_TEXT:
        yield f"has {len(text):,} characters. Shorten it to {_LONGEST_SKILL_TEXT:,}."
        return
    faults = list(_front_matter_faults(text))
    yield from faults
    # With named arguments, any text after a "$" may be a placeholder.
    names_arguments = not faults and "arguments" in split_front_matter(text).fields
    yield from _shell_faults(text if names_arguments else _WORD_WITH_MARK.sub(r"\1", text))
    yield from _mention_faults(text)
    yield from _placeholder_faults(text, _ANY_NAME_AFTER_MARK if names_arguments else _PLACEHOLDER_AFTER_MARK)


def _placeholder_faults(text: str, placeholder: re.Pattern[str]) -> Iterator[str]:
    """A placeholder may be filled with nothing, or with a backtick, and so complete a command."""
    if match := placeholder.search(text):
        yield f'with its arguments, "{match[0]:.60}" could become a command, so it is {NOT_ALLOWED}. Add a space.'


def _front_matter_faults(text: str) -> Iterator[str]:
    """Each agent program has its own parser, so only a block that all of them read alike is accepted."""
    block, closing, _ = f"{text}\n".removeprefix("---\n").partition("\n---\n")
    if not text.startswith("---\n") or not closing or len(block) > _LONGEST_FRONT_MATTER:
        yield f'start it with front matter of at most {_LONGEST_FRONT_MATTER:,} characters, between two "---" lines.'
        return
    if "---" in block or re.search(r"[\r\0\x0b\x0c\x85\u2028\u2029]", block):
        yield 'the front matter holds "---" or an unusual line end. Remove it.'
        return
    front = split_front_matter(text)
    yield from (f"line {line}: {fault}" for line, fault in front.faults)
    # A lenient parser takes the start of any line for a key, even in the middle of a quoted text.
    keys = {match[1]: None for match in re.finditer(r"^([^\s#:-][^:\n]*):", block, re.MULTILINE)}
    for key in {**front.fields, **keys}:
        if key not in _FRONT_MATTER:
            yield f'"{key:.60}" in the front matter is {NOT_ALLOWED}. Remove it. Allowed: {", ".join(_FRONT_MATTER)}.'


def _shell_faults(text: str) -> Iterator[str]:
    if match := _INLINE_SHELL.search(text):
        line = text.count("\n", 0, match.start()) + 1
        yield (
            f'line {line}: an agent program runs "{match[0]}" as a shell command, so it is {NOT_ALLOWED}. '
            'Tell the agent in words what to run, or put a space beside the "!".'
        )


def _mention_faults(text: str) -> Iterator[str]:
    outside = next((mention for mention in _MENTION.findall(text) if _LEADS_OUT.search(mention)), None)
    if outside:
        yield f'"{outside:.60}" may include an outside file, which is {NOT_ALLOWED}. Remove the "@".'


def _include_faults(text: str) -> Iterator[str]:
    """An included file may include others, so a file of instructions may include none."""
    if match := _MENTION.search(text):
        yield f'"{match[0]:.60}" may include a file in these instructions, which is {NOT_ALLOWED}. Remove the "@".'


def screen_requests(document: Node, config: Config, cases: Sequence[tuple[Node, Case | None]]) -> None:
    """Checks what each case sends, once its template is filled, since harmless parts can add up to a command."""
    for fault in _mention_faults(config.system_prompt or ""):
        document["system_prompt"].complain(fault)
    sent = 0
    for node, case in cases:
        if case is None:
            continue
        for fault in _request_faults(case.prompt):
            node["prompt"].complain(fault)
        if config.prompt is None:
            continue
        length = rendered_length(config.prompt, case_fields(case))
        sent += length
        if length > _LONGEST_REQUEST or sent > _MOST_SENT:
            limits = f"{_LONGEST_REQUEST:,} characters for a case, or {_MOST_SENT >> 20} MB in all"
            node.complain(f"the filled template is over the limit of {limits}. Shorten it.")
            return
        for fault in _request_faults(node.build(render, config.prompt, case_fields(case)) or ""):
            node.complain(f"in the filled template, {fault}")


def _request_faults(text: str) -> Iterator[str]:
    if command := _COMMAND.match(text):
        yield f'"{command[1]:.60}" would be a command to the agent program, which is {NOT_ALLOWED}. Reword it.'
    yield from _mention_faults(text)
