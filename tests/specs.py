from pathlib import Path

import pytest

from tithe.spec import SpecError, parse_spec, read_document

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def spec_of(**sections):
    return parse_spec({"data": "digits", "model": "cnn"} | sections, TESTS)


def from_text(text):
    return parse_spec(read_document(text if isinstance(text, bytes) else text.encode()), TESTS)


def problems_of(text):
    with pytest.raises(SpecError) as refusal:
        from_text(text)
    return {problem.path: problem.message for problem in refusal.value.problems}
