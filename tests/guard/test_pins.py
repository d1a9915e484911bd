"""The private details of other packages that we lean on. A failure here says what to look at."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, thread

import openai

from portact.concurrency.executors import _forget_threads, exempt_thread_from_join, prepare_loop
from portact.models.clients import prepare_client
from portact.run.run import Run


def test_an_async_clients_only_state_is_its_pools_two_lists():
    pool = openai.AsyncOpenAI(api_key="unused")._client._transport._pool
    changing = {name for name, value in vars(pool).items() if isinstance(value, list | dict | set)}
    assert changing == {"_connections", "_requests"}


def test_a_prepared_client_serves_one_loop_after_another_and_closes(model):
    async def ask():
        await client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Hi"}])

    client = openai.AsyncOpenAI(base_url=model.base_url, api_key="unused", max_retries=0)
    for _ in range(3):
        prepare_client(client)
        asyncio.run(ask())
    assert (len(model.requests), len(client._client.event_hooks["request"])) == (3, 1)
    asyncio.run(client.close())
    assert client.is_closed()


def test_only_the_pool_threads_that_a_run_used_are_taken_off_the_list_that_is_joined_at_exit():
    def use_pools():
        with ThreadPoolExecutor(1) as ours, ThreadPoolExecutor(1) as others:
            ours.submit(exempt_thread_from_join)
            threads = [pool.submit(threading.current_thread).result() for pool in (ours, others)]
            _forget_threads()
            listed.extend(each in thread._threads_queues for each in threads)

    listed = []
    (daemon := threading.Thread(target=use_pools, daemon=True)).start()
    daemon.join()
    assert listed == [False, True]


def test_a_loops_own_default_executor_keeps_the_work_from_outside_a_run():
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(thread_name_prefix="own"))
        prepare_loop()
        outside = await asyncio.to_thread(threading.current_thread)
        with Run().entered():
            return outside.name, (await asyncio.to_thread(threading.current_thread)).name

    assert asyncio.run(main()) == ("own_0", "portact-worker")
