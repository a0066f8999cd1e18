"""Those who ask the same at the same time get one answer: to work one out can take tens of megabytes."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Together(Generic[T]):
    def __init__(self) -> None:
        self._asked: dict[Hashable, asyncio.Future[T]] = {}

    async def __call__(self, question: Callable[..., Awaitable[T]], *arguments: Hashable) -> T:
        return await asyncio.shield(self.start(question, *arguments))

    def start(self, question: Callable[..., Awaitable[T]], *arguments: Hashable) -> asyncio.Future[T]:
        def forget(answer: asyncio.Future[T]) -> None:
            del self._asked[key]
            if not answer.cancelled():
                answer.exception()  # or asyncio would log a refusal that nobody came for

        if (key := (question, arguments)) not in self._asked:
            self._asked[key] = asyncio.ensure_future(question(*arguments))
            self._asked[key].add_done_callback(forget)
        return self._asked[key]

    def cancel(self) -> None:
        for answer in self._asked.values():
            answer.cancel()
