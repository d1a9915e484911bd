"""The library's one logger. It is silent until the application configures logging, and it masks secrets."""

import logging
import traceback


def _mask_secrets(record: logging.LogRecord) -> bool:
    """Mask a record's message and traceback. A record that holds no secret is left as it is."""
    from portact.text.secrets import masker  # Compiling its patterns would slow `import portact`.

    mask = masker()
    try:
        message = record.getMessage()
    except Exception:  # An argument's `__str__` failed, which must not fail the code that logs.
        record.args = ()
        message = str(record.msg)
    if (masked := mask(message)) != message:
        record.msg, record.args = masked, ()
    if record.exc_info:
        text = "".join(traceback.format_exception(*record.exc_info)).removesuffix("\n")
        if (masked := mask(text)) != text:
            # Some handlers format the exception by themselves, so it must go.
            record.exc_info, record.exc_text = None, masked
    return True


logger = logging.getLogger("portact")
logger.addHandler(logging.NullHandler())
logger.addFilter(_mask_secrets)
