"""One POST to a server that cannot be trusted to answer, at a URL whose path may be a secret."""

import asyncio
import logging
import ssl
from collections.abc import Mapping
from contextlib import closing
from contextvars import ContextVar
from functools import cache

import httpx2

_posting = ContextVar("posting", default=False)
# The library logs each request's whole URL.
logging.getLogger("httpx2").addFilter(lambda record: not _posting.get())


def post(url: str, body: str, headers: Mapping[str, str], seconds: float) -> httpx2.Response:
    """Gives the answer's status and headers. Its body is never read, and a redirect is not followed.

    Raises `ConnectionError`, whose message quotes neither the URL nor the server, unless the headers have come within
    `seconds`. That time covers the look-up of the name and the connection too.
    """
    # Only a coroutine can be stopped at any point. On the shared loop it would wait for users' code, and
    # `asyncio.run` would wait for a look-up that hangs.
    with closing(asyncio.new_event_loop()) as loop:
        try:
            return loop.run_until_complete(_post(url, body, headers, seconds))
        except TimeoutError:
            raise ConnectionError(f"gave no answer within {seconds:g} s") from None
        except httpx2.ConnectError as error:
            raise ConnectionError(f"could not be reached: {error}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ConnectionError(f"gave no valid answer ({type(error).__name__})") from None
        finally:
            loop.run_until_complete(loop.shutdown_asyncgens())


async def _post(url: str, body: str, headers: Mapping[str, str], seconds: float) -> httpx2.Response:
    _posting.set(True)
    async with (
        httpx2.AsyncClient(verify=_certificates(), timeout=None, follow_redirects=False) as client,
        asyncio.timeout(seconds),
        client.stream("POST", url, content=body, headers=headers) as answer,
    ):
        return answer


@cache
def _certificates() -> ssl.SSLContext:
    """Reading them costs more than the rest of a try."""
    return httpx2.create_ssl_context()
