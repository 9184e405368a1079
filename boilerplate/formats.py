"""The methods text as Markdown, HTML and LaTeX, and its references as BibTeX."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence

from .records import Cite, Paragraph
from .references import REFERENCES, Reference

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    **{character: "\\" + character for character in "&%$#_{}"},
}


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]])", r"\\\1", html.escape(text, quote=False))


def as_markdown(text: Sequence[Paragraph]) -> str:
    entries = [f"- {_entry(reference)}" for reference in _cited(text).values()]
    blocks = ["## Methods", *_rendered(text, markdown_text, _in_brackets)]
    return "\n\n".join(blocks + ["## References", "\n".join(entries)] * bool(entries)) + "\n"


def as_html(text: Sequence[Paragraph]) -> str:
    body = "".join(f"<p>{each}</p>\n" for each in _rendered(text, html.escape, _in_brackets))
    entries = "".join(f"<li>{html.escape(_entry(each))}</li>\n" for each in _cited(text).values())
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Methods</title>\n'
        '<link rel="icon" href="data:,">\n<body style="max-width: 46em; margin: 2em auto">\n'
        f"<h2>Methods</h2>\n{body}<h2>References</h2>\n<ul>\n{entries}</ul>\n</body>\n</html>\n"
    )


def as_latex(text: Sequence[Paragraph]) -> str:
    body = "\n\n".join(_rendered(text, latex_text, lambda key: f"~\\cite{{{key}}}"))
    return (
        f"\\documentclass{{article}}\n\\begin{{document}}\n\\section*{{Methods}}\n\n{body}\n\n"
        "\\bibliographystyle{plain}\n\\bibliography{CITATION}\n\\end{document}\n"
    )


def as_bibtex(text: Sequence[Paragraph]) -> str:
    return "\n".join(
        f"@article{{{key},\n  author = {{{each.author}{'' if each.alone else ' and others'}}},\n"
        f"  title = {{{{{each.title}}}}},\n  journal = {{{each.venue}}},\n"
        f"  year = {each.year}\n}}\n"
        for key, each in _cited(text).items()
    )


def _rendered(
    text: Sequence[Paragraph], escape: Callable[[str], str], cite: Callable[[str], str]
) -> list[str]:
    return [
        "".join(
            cite(part.key) if isinstance(part, Cite) else escape(part) for part in paragraph
        ).strip()
        for paragraph in text
    ]


def _cited(text: Sequence[Paragraph]) -> dict[str, Reference]:
    keys = {part.key for paragraph in text for part in paragraph if isinstance(part, Cite)}
    return {key: REFERENCES[key] for key in sorted(keys, key=lambda key: REFERENCES[key])}


def _in_brackets(key: str) -> str:
    return f" ({REFERENCES[key].short})"


def _entry(reference: Reference) -> str:
    return f"{reference.short}. {reference.title}. {reference.venue}."
