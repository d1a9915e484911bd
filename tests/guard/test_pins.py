"""The private details of other packages that we lean on. A failure here says what to look at."""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor, thread

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.runnables import ensure_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.models.test import TestModel as AnyModel

from portact.concurrency.executors import _forget_threads, exempt_thread_from_join, prepare_loop
from portact.models.clients import prepare_client, reachable
from portact.run.run import Run
from portact_adapters.langchain.harness import chat_model
from portact_adapters.langchain.modes import must_be_sync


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


@pytest.mark.parametrize("saver", [None, InMemorySaver()], ids=["none", "saver"])
def test_a_node_finds_the_context_and_the_checkpointer_in_its_config(saver):
    seen = {}
    graph = StateGraph(MessagesState).add_node(
        "look", lambda state: seen.update(ensure_config()["configurable"])
    )
    graph = graph.add_edge(START, "look").compile(saver)
    graph.invoke({"messages": []}, {"configurable": {"thread_id": "t"}}, context="u42")
    assert (seen["__pregel_runtime"].context, seen["__pregel_checkpointer"]) == ("u42", saver)


def test_a_saver_with_no_async_side_is_recognised():
    assert must_be_sync([SqliteSaver(None)]) and not must_be_sync([InMemorySaver()])


def test_the_openai_clients_in_a_graph_are_found(model):
    parts = list(reachable(create_agent(chat_model(model.endpoint))))
    assert sum(map(prepare_client, parts)) == 2  # The sync client and the async one.


def test_langchain_keeps_its_unsent_events_in_two_lists():
    code = inspect.unwrap(AsyncCallbackManager.on_chat_model_start).__code__
    assert {"inline_tasks", "non_inline_tasks"} <= set(code.co_varnames)


@pytest.mark.parametrize("output_type", [str, [str, DeferredToolRequests]], ids=["plain", "deferring"])
def test_a_pydantic_ai_tool_can_tell_whether_its_run_may_pause(output_type):
    async def peek(ctx: RunContext) -> str:
        seen.append(ctx._output_submitter.ctx.deps.output_schema.allows_deferred_tools)
        seen.append(ctx.root_capability._handles_deferred_tool_calls(ctx))
        return "seen"

    seen = []
    asyncio.run(Agent(AnyModel(), tools=[peek], output_type=output_type).run("Go."))
    assert seen == [output_type is not str, False]
