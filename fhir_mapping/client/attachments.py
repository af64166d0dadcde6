"""Whether the answer to an attachment's URL is that attachment."""

import base64
import re

from fhir_mapping.client.answer import Answer
from fhir_mapping.documents.formats import media_type
from fhir_mapping.errors import FhirError, UnavailableError
from fhir_mapping.r4.datatypes import Attachment
from fhir_mapping.r4.decoding import decode_part
from fhir_mapping.r4.resources import Binary

ATTACHMENT = "a note's attachment"
_BINARY_ID = re.compile(r"(?:^|/)Binary/([^/?%]+)$")
_PASSWORD_FIELD = re.compile(rb"""<input[^<>]{0,500}type=["']?password""", re.IGNORECASE)


def as_binary(answer: Answer, attachment: Attachment) -> Binary:
    content_type = answer.headers.get("Content-Type", "")
    served, declared = media_type(content_type)[0], attachment.content_type.lower()
    if "json" in served:
        binary, named = decode_part(answer.body), _BINARY_ID.search(attachment.url)
        if not isinstance(binary, Binary) or (named and binary.id not in ("", named[1])):
            raise FhirError(f"the answer to {ATTACHMENT} is not its Binary")
        return binary
    unasked_html = "html" in served and declared and "html" not in declared
    if unasked_html or _PASSWORD_FIELD.search(answer.body):
        raise UnavailableError(f"the answer to {ATTACHMENT} is a web page, such as a sign-in page")
    return Binary(content_type=content_type, data=base64.b64encode(answer.body).decode())
