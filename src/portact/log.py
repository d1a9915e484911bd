"""The library's one logger, silent until the application configures logging."""

import logging

logger = logging.getLogger("portact")
logger.addHandler(logging.NullHandler())
