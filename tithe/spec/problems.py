import difflib
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, ValidationError

from tithe.errors import TitheError
from tithe.masking import mask


def printable(text: str) -> str:
    """Users' keys and values are quoted back to them, so control characters must not reach a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class Problem(BaseModel):
    """One mistake, and its place in the spec."""

    path: str
    message: str

    @classmethod
    def at(cls, location: Iterable[str | int], message: str) -> "Problem":
        return cls(path=printable(".".join(map(str, location))), message=printable(mask(message)))


class SpecError(TitheError):
    """All the mistakes in a spec."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = list(problems)
        lines = [f"  {problem.path or 'the spec'}: {problem.message}" for problem in problems]
        super().__init__("\n".join(["The spec has mistakes:", *lines]))


def problems_in(error: ValidationError) -> list[Problem]:
    """Members of a union are tagged like <this>, and are no part of what the user wrote."""
    return [
        Problem.at(
            (part for part in found["loc"] if not str(part).startswith("<")),
            found["msg"]
            .removeprefix("Value error, ")
            .replace("Input should", "must")
            .replace("Field required", "is required"),
        )
        for found in error.errors()
    ]


def suggestion(word: str, valid: Iterable[str]) -> str:
    """Say which known name was probably meant, or list them."""
    names = list(valid)
    nearest = difflib.get_close_matches(word.lower()[:100], names, n=1, cutoff=0.5)
    listing = f"valid names are {', '.join(names)}"
    return f"did you mean {nearest[0]}? ({listing})" if nearest else listing
