// A React page on `useChat`, for a real browser. The AG-UI client is there for a test to call.
import { useChat } from "@ai-sdk/react";
import { createElement as h } from "react";
import { createRoot } from "react-dom/client";
import { AgentqAgent } from "./ag-ui.mjs";
import { connect } from "./ai-sdk.mjs";

const { server, key } = Object.fromEntries(new URLSearchParams(location.search));
const { chat, load } = connect(`${server}/v1/agents/shop/ai-sdk`, "talk", key);
const headers = { Authorization: `Bearer ${key}` };
window.agent = new AgentqAgent({ url: `${server}/v1/agents/shop/ag-ui`, threadId: "talk", headers });

function Page() {
  const { messages, sendMessage, addToolApprovalResponse, error } = useChat({ chat });
  const show = (part, key) =>
    part.state === "approval-requested"
      ? h("button", { key, onClick: () => addToolApprovalResponse({ id: part.approval.id, approved: true }) }, "Approve")
      : part.type === "text" && h("p", { key }, part.text);
  const onKeyDown = (event) => event.key === "Enter" && sendMessage({ text: event.target.value });
  const parts = messages.flatMap((message) => message.parts);
  return h("main", null, parts.map(show), h("input", { onKeyDown }), h("output", null, error?.message));
}

load().catch((error) => (document.title = error.message));
createRoot(document.body.appendChild(document.createElement("div"))).render(h(Page));
