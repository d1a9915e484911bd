"""python -m examples.chat: serve the chat on loopback. `settings.py` lists what can be changed."""

import sys

import uvicorn

from examples.chat.app import create_app
from examples.chat.settings import Settings


def main() -> None:
    """Say what is about to run, and serve until interrupted."""
    try:
        settings = Settings.from_environment()
    except ValueError as error:
        sys.exit(str(error))
    print(settings.describe())
    print(f"Conversations are kept in {'Redis' if settings.redis_url else settings.database}.", flush=True)
    # The access log is off because a path holds a conversation's id, which is the key to that conversation.
    uvicorn.run(create_app(settings), host="127.0.0.1", port=settings.port, access_log=False)


if __name__ == "__main__":
    main()
