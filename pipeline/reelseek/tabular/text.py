"""Turn a file's bytes into text."""

import re
import unicodedata

from reelseek.tabular.limits import MAX_RTF_BYTES, check_bytes


def as_text(content: bytes) -> str:
    """Decode plain or rich text. Its lines end in a line feed."""
    import ftfy

    text, _ = ftfy.guess_bytes(content)
    if text.startswith("{\\rtf"):
        check_bytes(len(content), MAX_RTF_BYTES)
        text = _without_markup(text)
    if "\0" in text:
        raise ValueError("it holds NUL bytes, so it is not text in a known encoding; save it as UTF-8")
    # Files that were joined end to end have a byte order mark at each joint.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def as_typed(text: str) -> str:
    """Compose accents and replace no-break spaces, so that the text equals what a keyboard gives."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _without_markup(rtf: str) -> str:
    """Keep the words of an RTF document. The cells of its tables are set off by tabs."""
    from ftfy.fixes import fix_surrogates
    from striprtf.striprtf import rtf_to_text

    # Left as they are, striprtf would keep a list's bullets, add each link's address and end each cell with a bar.
    rtf = rtf.replace("{\\listtext", "{\\*\\listtext").replace("\\fldinst{", "\\fldinst {")
    try:
        return fix_surrogates(rtf_to_text(re.sub(r"\\cell(?![a-z])", r"\\tab", rtf)))
    except (TypeError, LookupError) as error:
        raise ValueError(f"its rich text is damaged or of an unknown kind ({error}); save it as plain text") from error
