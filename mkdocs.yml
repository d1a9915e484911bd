site_name: portact
site_description: Write an LLM tool once, run it natively in any agent framework, behind a fallback.
theme:
  name: readthedocs
  highlightjs: false

nav:
  - Quick start: index.md
  - Tools:
      - Writing actions: actions.md
      - Toolkits: toolkits.md
      - Searching many tools: search.md
      - Policies: policies.md
      - Callers and tenants: callers.md
      - Large results and artifacts: references.md
      - Plain SDKs: sdks.md
      - Providers: providers.md
      - Importing tools: importing.md
      - REST APIs: apis.md
      - MCP: mcp.md
  - Frameworks:
      - Changing framework: frameworks.md
      - Wire protocols: protocols.md
      - smolagents: frameworks/smolagents.md
      - LangChain and LangGraph: frameworks/langchain.md
      - Pydantic AI: frameworks/pydantic-ai.md
      - OpenAI Agents SDK: frameworks/openai-agents.md
      - LlamaIndex: frameworks/llama-index.md
      - Google ADK: frameworks/google-adk.md
      - Microsoft Agent Framework: frameworks/agent-framework.md
      - Agno: frameworks/agno.md
      - Strands: frameworks/strands.md
      - CrewAI: frameworks/crewai.md
  - Agents:
      - Guarding an agent: guard.md
      - Conversations: conversations.md
      - Side effects: side-effects.md
      - Approvals and pauses: approvals.md
      - Approvals over HTTP: approvals-over-http.md
      - Choosing an agent: agents.md
      - A router that learns: learning.md
      - Models and routers: models.md
  - Data:
      - Data actions: data.md
      - SQLExecutor: sql-executor.md
      - Loading files: loading.md
      - Charts: charts.md
  - Testing:
      - Scripted models: testing.md
      - Record and replay: replay.md
  - Production:
      - Running in production: production.md
      - The example chat: example-chat.md
      - Events and tracing: observing.md
      - Stores: stores.md
      - Performance: performance.md
      - The fault matrix: faults.md
      - Limits: limits.md
  - Reference:
      - Command line: cli.md
      - API: api.md
      - Glossary: glossary.md
  - Contributing:
      - Architecture: architecture.md
      - Writing an adapter: adapters.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src, actions, adapters]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
