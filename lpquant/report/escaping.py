"""Keep users' text as text in each format."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# An underscore inside a word and a lone caret mean nothing in Markdown, so they stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|$~&#@{}]|(?<![^\W_])_|_(?![^\W_])|\^(?=.*\^)")
_MARKDOWN_LIST_MARKER = re.compile(r"^([0-9]+(?=[.)])|(?=[-+=:]))")
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATH_SIGNS = {"<": "<", ">": ">", "|": "|", "−": "-", "≤": r"\le", "≥": r"\ge", "≠": r"\ne"}
_MATH_SIGNS |= {"≈": r"\approx", "∞": r"\infty", "~": r"\sim", "²": "{}^2"}
_MATH_SIGNS |= zip(
    "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", (f"\\{name}" for name in _GREEK.split()), strict=True
)
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"${command}$" for sign, command in _MATH_SIGNS.items()}
    # At the start of a row, these would be read as arguments of the line break before them.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {'"': r"\texttt{\char34}"}
)
_GREEK_LETTER = re.compile("[\u0370-\u03ff\u1f00-\u1fff]")
_LATEX_BESIDE_GREEK = {
    code: to for code, to in _LATEX.items() if not _GREEK_LETTER.match(chr(code))
}
_NAME_BREAK = re.compile(r"\\_|[:.(](?=[A-Za-z])|[a-z](?=[A-Z])")
_LONG_WORD = re.compile(r"(?<![\\\w])\w{16,}")  # TeX may find no hyphen in a name.
# As found by compiling each character with pdfLaTeX.
_BEYOND_PDFLATEX = re.compile("[ĦħĸĿŀŉŦŧſ]|[^\x00-\u017fȘșȚțẞ‐‑‒–—―‘’‚“”„†‡•…‰‹›€™→]")
_NEEDS_T1 = re.compile("[«»ÐÞðþĄąĐđĘęĮįŊŋŲų‚„‹›]")


class Latex(str):
    r"""A label, title or note that is LaTeX already. ``to_latex`` leaves it as it is.

    Plots set its maths too. Other formats show it as it was typed.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.rq("foodexp ~ income", lq.datasets.engel())
    >>> table = lq.regression_table(fit, terms={"income": lq.Latex(r"Income, $\beta_1$")})
    >>> r"Income, $\beta_1$ &" in table.to_latex()
    True
    """

    __slots__ = ()


def one_line(text: str) -> str:
    """Replace line breaks and terminal control codes with spaces."""
    return _CONTROL.sub(" ", text)


def escape_html(text: str) -> str:
    """Escape the content of an HTML element."""
    return html.escape(text, quote=False)


def escape_markdown(text: str) -> str:
    """Escape a table cell for CommonMark, GitHub and Pandoc."""
    return _MARKDOWN.sub(r"\\\g<0>", text)


def escape_markdown_paragraph(text: str) -> str:
    """Escape a line that stands alone, where it could also start a list."""
    return _MARKDOWN_LIST_MARKER.sub(r"\1\\", escape_markdown(text.strip()))


def escape_latex(text: str, marked: Sequence[str] = (), breakable: bool = False) -> str:
    """Escape all but the `marked` passages, and spell out the signs that pdfLaTeX cannot read.

    `breakable` lets a line end within a long name.
    """
    for markup in marked:
        if markup in text:
            return markup.join(escape_latex(part, marked, breakable) for part in text.split(markup))
    text = unicodedata.normalize("NFC", text)
    # Greek letters are symbols, unless others that maths lacks show that they spell words.
    in_greek = any(ord(sign) not in _LATEX for sign in _GREEK_LETTER.findall(text))
    escaped = re.sub("-(?=-)", "-{}", text.translate(_LATEX_BESIDE_GREEK if in_greek else _LATEX))
    if breakable:
        escaped = _NAME_BREAK.sub(r"\g<0>\\allowbreak{}", escaped)
        return _LONG_WORD.sub(lambda word: re.sub(r"(.{7})(?=...)", r"\1\\-", word[0]), escaped)
    return escaped


def latex_needs(escaped: Iterable[str]) -> str | None:
    """What a document needs for these texts, if pdfLaTeX with its own fonts cannot set them."""
    text = "".join(escaped)
    if foreign := sorted(set(_BEYOND_PDFLATEX.findall(text))):
        scripts = dict.fromkeys(unicodedata.name(sign, "OTHER").split()[0] for sign in foreign)
        return (
            f"pdfLaTeX cannot set some characters of this table ({', '.join(scripts)}). Compile it "
            "with XeLaTeX or LuaLaTeX, with fontspec and a font that has them, or relabel them."
        )
    return "This table needs \\usepackage[T1]{fontenc}." if _NEEDS_T1.search(text) else None


def latex_numeral(numeral: re.Match[str]) -> str:
    """A match of `NUMERAL` for maths mode, with a true minus sign and power of ten."""
    mantissa = numeral["mantissa"].replace("Inf", r"\infty").replace("NaN", r"\mathrm{NaN}")
    signs = numeral["before"].replace("<", "{<}") + mantissa.replace("-", "{-}")
    power = rf" \times 10^{{{int(numeral['exponent'])}}}" if numeral["exponent"] else ""
    stars = f"{{}}^{{{numeral['stars']}}}" if numeral["stars"] else ""
    return f"{signs}{power}{numeral['after']}{stars}"


def escape_spreadsheet(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = isinstance(value, str) and _FORMULA_START.match(value)
    return f"'{value}" if runs and not _PLAIN_NUMBER.fullmatch(str(value)) else value
