"""Reads the subject and the body of a mail, in MIME (.eml) or Outlook (.msg) format."""

import re
import struct
from collections.abc import Iterator
from email.message import EmailMessage, MIMEPart
from email.parser import BytesParser
from email.policy import EmailPolicy
from typing import cast

import webencodings

from ...utils.errors import listing
from .document import MAX_HEADER_CHARACTERS, PARAGRAPH_BREAK, FileText, UnreadableError, check_limit
from .html import decoding_warnings, html_to_text

_MAIL_HEADERS = ("from", "to", "subject", "date", "content-type", "message-id")
_HEADER_CHARSET = re.compile(r"(?<==\?)[\w.:-]+(?=\?[bq]\?)", re.IGNORECASE)
_LOCKED = "It is locked with PGP or S/MIME. Save a decrypted copy."
_RTF_BODY, _HTML_BODY = 0x1009, 0x1013  # Outlook's PidTagRtfCompressed and PidTagHtml.


def _codec(label: str) -> str:
    """Return Python's codec for a charset label, which mail programs read as browsers do."""
    encoding = webencodings.lookup(label)
    # The WHATWG standard leaves out some charsets of mail, such as UTF-7 and ISO-2022-KR.
    is_mapped = encoding and encoding.name != "replacement" and label.lower() != "utf-16"
    return encoding.codec_info.name if is_mapped else label


class _HeaderPolicy(EmailPolicy):
    """Maps the charsets in headers, and limits their length, since parsing is not linear."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        check_limit(len(value), MAX_HEADER_CHARACTERS, "characters in one header")
        if not hasattr(value, "name"):  # It is not parsed yet.
            value = _HEADER_CHARSET.sub(lambda match: _codec(match[0]), value)
        return super().header_fetch_parse(name, value)


def _is_body(part: MIMEPart) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not part.is_attachment() and not part.get_filename()


def _unflow(text: str, deletes_space: bool) -> str:
    """Join the lines that `format=flowed` wrapped, which end in a space (RFC 3676)."""
    parts, open_depth = [], None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        content = line[depth:].removeprefix(" ")
        if depth != open_depth or content == "-- ":
            parts.append("\n" + ">" * depth + " " * bool(depth))
        is_flowed = content.endswith(" ") and content != "-- "
        parts.append(content[:-1] if is_flowed and deletes_space else content)
        open_depth = depth if is_flowed else None
    return "".join(parts)


def _body_text(part: MIMEPart) -> str:
    # UTF-8 extends ASCII, which is the standard's default, and mail often uses it undeclared.
    codec = _codec(part.get_content_charset("utf-8") or "utf-8")
    text = cast(bytes, part.get_payload(decode=True)).decode(codec, "replace")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        return html_to_text(text)
    if str(part.get_param("format")).lower() == "flowed":
        text = _unflow(text, str(part.get_param("delsp")).lower() == "yes")
    return text.strip()


def _read_part(part: MIMEPart, unread: list[str]) -> Iterator[str]:
    """Yield the body texts in `part`, and add the names of its attachments to `unread`."""
    if part.get_content_maintype() != "multipart":
        if _is_body(part):
            yield _body_text(part)
        else:
            unread.append(part.get_filename() or f"an unnamed {part.get_content_type()} part")
        return
    texts = [PARAGRAPH_BREAK.join(_read_part(child, unread)) for child in part.iter_parts()]
    texts = list(filter(None, texts))
    # A mail program shows the last alternative (RFC 2046, section 5.1.4). The first may be a stub.
    yield from texts[-1:] if part.get_content_subtype() == "alternative" else texts


def _mail_text(texts: list[str], unread: list[str]) -> FileText:
    text = PARAGRAPH_BREAK.join(filter(None, map(str.strip, texts)))
    warnings = (f"These attachments were not read: {listing(unread, 20)}.",) if unread else ()
    return FileText(text, warnings=warnings + decoding_warnings(text))


def read_mail(data: bytes) -> FileText:
    """Read a MIME message."""
    unread: list[str] = []
    try:
        message = cast(EmailMessage, BytesParser(policy=_HeaderPolicy()).parsebytes(data))
        if not any(name in message for name in _MAIL_HEADERS):
            raise UnreadableError("It is damaged, or it is not a mail: it has no mail headers.")
        if message.get_content_maintype() == "multipart" and not message.is_multipart():
            raise UnreadableError("It is damaged: the boundaries of its parts are missing.")
        if message.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
            raise UnreadableError(_LOCKED)
        texts = [str(message.get("subject", "")), *_read_part(message, unread)]
    except (LookupError, ValueError, RecursionError) as error:
        raise UnreadableError(f"It is damaged: {error}.") from None
    return _mail_text(texts, unread)


def read_outlook(data: bytes) -> FileText:
    """Read an Outlook message."""
    from oxmsg import Message
    from oxmsg.domain.model import UnrecognizedCodePageError, UnsupportedEncodingError

    try:
        message = Message.load(data)
        if message.message_class.rstrip("\0").upper() == "IPM.NOTE.SMIME":
            raise UnreadableError(_LOCKED)
        html = message.properties.binary_prop_value(_HTML_BODY) or b""
        page = html.decode(_codec(message.properties.body_encoding), "replace") or message.html_body
        body = html_to_text(page or "") or (message.body or "").replace("\r\n", "\n")
        unread = [item.file_name or "an unnamed item" for item in message.attachments]
        if not body and message.properties.binary_prop_value(_RTF_BODY):
            raise UnreadableError("Its body is only in RTF. Save the mail as .eml or .html.")
        texts = [message.subject, body]
    except (UnrecognizedCodePageError, UnsupportedEncodingError):
        raise UnreadableError("Its charset is unknown. Save the mail as .eml or .html.") from None
    except (OSError, LookupError, ValueError, RecursionError, struct.error) as error:
        raise UnreadableError(f"It is damaged, or it is not an Outlook mail: {error}.") from None
    return _mail_text([t.rstrip("\0") for t in texts], [name.rstrip("\0") for name in unread])
