"""What a column's name suggests: its words, and whether it is a protected characteristic."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_PROTECTED = {
    "age": r"age[ds]?|age(group|band|range|years?|yrs)|dob|birth(date|day|year)?|born|yob"
    r"|years old|idade|edad",
    "sex": r"sex|gender|male|female|wom[ae]n|pregnan(t|cy|cies)|sexual orientation|sexo|g[eé]nero",
    "race": r"race|racial|ethnic(ity)?|black|white|hispan(ic)?|latin[oa]|asian|caste|skin colou?r",
    "religion": r"religio(n|us)|faith|creed",
    "nationality": r"nationality|national origin|citizen(ship)?|foreign (worker|national)|foreigner"
    r"|native country|country of origin|(im)?migra(nt|tion status)",
    "marital status": r"marital(status)?|married|marriage|divorced|widow(ed)?|spouse"
    r"|(personal|civil|family) status|relationship(?! (length|years|months))",
}
_PATTERNS = {name: re.compile(rf"\b({words})\b") for name, words in _PROTECTED.items()}
_NOT_PERSONAL = re.compile(r"\b(white|black) (blood|cells?|list(ed)?|collar)\b")


def words_of(name: str) -> list[str]:
    """In lower case, split at signs, digits and capitals: `AgeYears` is age and years."""
    return [word.lower() for word in _WORD.findall(name)]


def protected_characteristic(name: str) -> str | None:
    """The one that a column is named like. Only whole words count: `mortgage` is not age."""
    words = _NOT_PERSONAL.sub("", " ".join(words_of(name)))
    return next((each for each, pattern in _PATTERNS.items() if pattern.search(words)), None)
