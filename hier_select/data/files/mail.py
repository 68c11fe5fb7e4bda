"""A mail's subject and body."""

from collections.abc import Iterator
from email.message import EmailMessage, MIMEPart
from email.parser import BytesParser
from email.policy import EmailPolicy
from pathlib import Path
from typing import cast

from ...errors import listing
from .document import PARAGRAPH_BREAK, Document
from .html import decoding_warnings, html_to_text
from .limits import MAX_HEADER_CHARACTERS, UnreadableError, check_limit

_MAIL_HEADERS = ("from", "to", "subject", "date", "content-type", "message-id")


class _BoundedPolicy(EmailPolicy):
    """Limits headers, since the time to parse one grows faster than its length."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        check_limit(len(value), MAX_HEADER_CHARACTERS, "characters in one header")
        return super().header_fetch_parse(name, value)


def _is_body(part: MIMEPart) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not part.is_attachment() and not part.get_filename()


def _body_text(part: MIMEPart) -> str:
    # UTF-8 extends ASCII, which is the standard's default, and mail often uses it undeclared.
    part.set_param("charset", part.get_content_charset("utf-8"))
    text = part.get_content()
    if part.get_content_subtype() == "html":
        return html_to_text(text)
    return text.replace("\r\n", "\n").strip()


def _read_part(part: MIMEPart, unread: list[str]) -> Iterator[str]:
    """Yields the body texts in `part`, and adds the names of its attachments to `unread`."""
    if part.get_content_maintype() != "multipart":
        if _is_body(part):
            yield _body_text(part)
        else:
            unread.append(part.get_filename() or f"an unnamed {part.get_content_type()} part")
        return
    texts = [PARAGRAPH_BREAK.join(_read_part(child, unread)) for child in part.iter_parts()]
    texts = list(filter(None, texts))
    # Alternatives hold the same content, and the plainest is first (RFC 2046, section 5.1.4).
    yield from texts[:1] if part.get_content_subtype() == "alternative" else texts


def read_mail(path: Path) -> Document:
    data = path.read_bytes()
    unread: list[str] = []
    try:
        message = cast(EmailMessage, BytesParser(policy=_BoundedPolicy()).parsebytes(data))
        if not any(name in message for name in _MAIL_HEADERS):
            raise UnreadableError("It is damaged, or it is not a mail: it has no mail headers.")
        if message.get_content_maintype() == "multipart" and not message.is_multipart():
            raise UnreadableError("It is damaged: the boundaries of its parts are missing.")
        if message.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
            raise UnreadableError("It is locked with PGP or S/MIME. Save a decrypted copy.")
        texts = [str(message.get("subject", "")).strip(), *_read_part(message, unread)]
    except (LookupError, ValueError, RecursionError) as error:
        raise UnreadableError(f"It is damaged: {error}.") from None
    text = PARAGRAPH_BREAK.join(filter(None, texts))
    warnings = (f"These attachments were not read: {listing(unread, 20)}.",) if unread else ()
    return Document(text, warnings=warnings + decoding_warnings(text))
