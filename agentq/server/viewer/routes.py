"""All of the viewer's routers."""

from agentq.server.viewer import batches, changes, forms, inbox, lists, pages, record, sign_in, threads, usage

ROUTERS = [module.router for module in (lists, inbox, pages, changes, record, batches, threads, usage, forms, sign_in)]
