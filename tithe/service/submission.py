"""Reading a submitted study: a spec, or a form with a spec and its code, within the limits on size."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile

from tithe import code_archive
from tithe.errors import TitheError
from tithe.spec import Problem, SpecError, StudySpec, parse_spec, read_document
from tithe.spec.installed import require_extras
from tithe.spec.loading import MAX_SPEC_BYTES

# With room for the spec, and the ZIPs' own records.
MAX_FORM_BYTES = code_archive.MAX_CODE_BYTES + code_archive.MAX_OBJECT_BYTES + 2**22


@dataclass(frozen=True)
class Submission:
    """A request's spec and archives, as they arrived."""

    text: bytes
    code: bytes | None = None
    objects: bytes | None = None  # pickles, which only workers load

    @property
    def digest(self) -> str:
        return hashlib.sha256(
            hashlib.sha256(self.text).digest() + (self.code or b"") + (self.objects or b"")
        ).hexdigest()

    def spec(self) -> StudySpec:
        spec = parse_spec(read_document(self.text), Path.cwd())
        require_extras(spec)
        limits = {"code": code_archive.MAX_CODE_BYTES, "objects": code_archive.MAX_OBJECT_BYTES}
        for part, limit in limits.items():
            try:
                if (archive := getattr(self, part)) is not None:
                    code_archive.check(archive, limit)
            except TitheError as error:
                raise SpecError([Problem.at([part], str(error))]) from None
        return spec if self.code is None else spec.model_copy(update={"code": None})


async def bounded_body(request: Request, limit: int = MAX_SPEC_BYTES) -> bytes:
    refusal = HTTPException(
        413,
        f"a spec may be {MAX_SPEC_BYTES // 1024} KiB at most, its code {code_archive.LIMITS}, "
        f"and its Python objects {code_archive.MAX_OBJECT_BYTES >> 20} MiB",
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise refusal
    return bytes(body)


async def read_submission(request: Request) -> Submission:
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return Submission(await bounded_body(request))
    body = await bounded_body(request, MAX_FORM_BYTES)

    async def replay() -> dict[str, object]:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, replay).form(max_files=3, max_fields=1) as form:
        parts = {
            name: await part.read() if isinstance(part, UploadFile) else part.encode(errors="replace")
            for name, part in form.items()
        }
    if "spec" not in parts or not parts.keys() <= {"spec", "code", "objects"}:
        raise SpecError(
            [Problem.at([], "a form must have the part `spec`, and may have `code` and `objects`")]
        )
    return Submission(parts["spec"], parts.get("code"), parts.get("objects"))
